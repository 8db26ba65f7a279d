# Starts real etcd members. The benchmark uses it too.
add_library(convene_test_etcd STATIC cluster.cpp)
target_link_libraries(convene_test_etcd PUBLIC convene_test_daemon convene_etcd_proto)

add_executable(etcd_test calls_test.cpp faults_test.cpp kinds_test.cpp troubles_test.cpp values_test.cpp
  ../daemon/fixture.cpp)
target_link_libraries(etcd_test PRIVATE convene::remote convene_test_etcd convene_test_main convene_wire
  convene_health_proto)
target_compile_options(etcd_test PRIVATE -O0)
set_target_properties(etcd_test PROPERTIES UNITY_BUILD ON)  # Reads gRPC's headers once.
set(filter *)
if(CONVENE_SANITIZE)
  set(filter EtcdCalls.*:EtcdKinds.*:EtcdValues.*:EtcdCompaction.*-*Thousands*)  # The others run the same code, and mostly wait for etcd.
endif()
gtest_discover_tests(etcd_test TEST_FILTER ${filter} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 240)
