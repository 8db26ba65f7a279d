find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CONVENED_NEEDS REQUIRED IMPORTED_TARGET GLOBAL libsystemd
  libmicrohttpd libxxhash prometheus-cpp-core tomlplusplus)
find_library(CONVENE_GRPC_REFLECTION grpc++_reflection REQUIRED)

# The part that needs no gRPC, apart from the program so that tests can step it by hand.
add_library(convened_core STATIC
  base/log.cpp base/metrics.cpp shm/directory_monitor.cpp shm/receipt_log.cpp
  service/blocking_call.cpp service/parked_calls.cpp service/query_queue.cpp service/repeats.cpp
  service/access_rules.cpp service/scheduler.cpp service/values.cpp)
target_link_libraries(convened_core PUBLIC convene_shm absl::flat_hash_map
  PRIVATE spdlog::spdlog PkgConfig::CONVENED_NEEDS)
# Under a sanitizer, Abseil's tables would otherwise have another layout than in the packaged library.
target_compile_definitions(convened_core PUBLIC NDEBUG_SANITIZER)

add_subdirectory(etcd)

add_executable(convened
  base/runtime_directory.cpp
  process/acceptor.cpp process/certificates.cpp process/environment.cpp process/main.cpp
  process/libraries.cpp process/metrics_server.cpp process/server.cpp
  process/settings.cpp process/settings_file.cpp rpc/access.cpp
  rpc/barrier_service.cpp rpc/event_loop.cpp rpc/health_service.cpp rpc/object_service.cpp rpc/requests.cpp
  rpc/semaphore_service.cpp rpc/server_call.cpp rpc/value_service.cpp rpc/wait_group_service.cpp
  shm/bus_guard.cpp shm/deduplicator.cpp shm/event_log.cpp shm/exit_monitor.cpp shm/operations.cpp
  shm/shm_backend.cpp shm/waits.cpp)
target_compile_definitions(convened PRIVATE CONVENE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convened PRIVATE
  convene_etcd convened_core convene_shm convene_wire convene_health_proto ${CONVENE_GRPC_REFLECTION}
  CLI11::CLI11 PkgConfig::CONVENED_NEEDS)
