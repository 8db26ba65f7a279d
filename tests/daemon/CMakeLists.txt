# The generated stubs against a real convened.
add_executable(daemon_test
  access_test.cpp backends_test.cpp calls_test.cpp crash_test.cpp kinds_test.cpp load_test.cpp environment_test.cpp
  exit_alarm_test.cpp fixture.cpp monitoring_test.cpp process_test.cpp released_test.cpp repeats_test.cpp
  replacements_test.cpp upkeep_test.cpp waits_test.cpp)
target_link_libraries(daemon_test PRIVATE
  convene_test_main convene_test_daemon convene_test_etcd convene_wire convene_health_proto)
target_compile_definitions(daemon_test PRIVATE FIXTURES_PATH="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  REMOTE_PEER_PATH="$<TARGET_FILE:remote_peer>")
add_dependencies(daemon_test remote_peer)
# The time goes into compiling, not running.
set_target_properties(daemon_test PROPERTIES UNITY_BUILD ON)
target_compile_options(daemon_test PRIVATE -O0)
if(CONVENE_SANITIZE)
  target_compile_definitions(daemon_test PRIVATE CONVENE_SANITIZED)
endif()
gtest_discover_tests(daemon_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

add_executable(daemon_core_test log_test.cpp receipt_log_test.cpp service_test.cpp)
target_link_libraries(daemon_core_test PRIVATE convened_core convene_shm convene_test_support GTest::gmock_main)
gtest_discover_tests(daemon_core_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
