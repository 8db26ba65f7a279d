find_path(CONVENE_ETCD_PROTO_DIR etcdserver/etcdserverpb/rpc.proto REQUIRED
  PATHS /usr/share/gocode/src/go.etcd.io/etcd DOC "Holds etcd's etcdserver/etcdserverpb/rpc.proto")

include(trim_api.cmake)
convene_trim_etcd_api(${CMAKE_CURRENT_BINARY_DIR}/api/etcd_api.proto
  FROM ${CONVENE_ETCD_PROTO_DIR}/mvcc/mvccpb/kv.proto ${CONVENE_ETCD_PROTO_DIR}/etcdserver/etcdserverpb/rpc.proto
  METHODS KV.Txn,Compact Watch.Watch Lease.LeaseGrant,LeaseRevoke,LeaseKeepAlive)
convene_proto_library(convene_etcd_proto
  IMPORT_DIRS ${CMAKE_CURRENT_BINARY_DIR}/api ${CMAKE_CURRENT_SOURCE_DIR}
  MESSAGES records.proto
  SERVICES etcd_api.proto)

find_package(Boost 1.74 REQUIRED)
add_library(convene_etcd STATIC
  calls.cpp client.cpp desk.cpp draft.cpp etcd_backend.cpp event_loop.cpp heartbeat.cpp layout.cpp
  leases.cpp looks.cpp reaper.cpp rules.cpp waits.cpp watches.cpp)
target_link_libraries(convene_etcd PRIVATE convene_etcd_proto convene_shm convene_wire Boost::headers)
# Nearly every file includes gRPC, which takes longer to compile than all of them together.
set_target_properties(convene_etcd PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
