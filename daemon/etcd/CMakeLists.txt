convene_proto_library(convene_etcd_proto
  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
  MESSAGES records.proto
  SERVICES etcd_api.proto)

find_package(Boost 1.74 REQUIRED)
add_library(convene_etcd STATIC
  arrive.cpp begin.cpp calls.cpp client.cpp create.cpp etcd_backend.cpp heartbeat.cpp kinds.cpp layout.cpp
  leases.cpp linger.cpp members.cpp open_object.cpp places.cpp predecessor.cpp queries.cpp reaper.cpp
  rules.cpp txn_batcher.cpp txn_builder.cpp values.cpp waits.cpp watches.cpp)
target_link_libraries(convene_etcd PRIVATE convene_etcd_proto convene_shm convene_wire Boost::headers)
# Nearly every file includes gRPC, which takes longer to compile than all of them together.
set_target_properties(convene_etcd PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
