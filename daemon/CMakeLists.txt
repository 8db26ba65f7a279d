find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CONVENED_NEEDS REQUIRED IMPORTED_TARGET GLOBAL libsystemd
  libmicrohttpd libxxhash prometheus-cpp-core tomlplusplus)
find_library(CONVENE_GRPC_REFLECTION grpc++_reflection REQUIRED)

# Apart from the program, so that a test can step the receipt log and the status worker by hand.
add_library(convened_records STATIC
  process/report.cpp shm/directory_monitor.cpp shm/receipt_log.cpp shm/status_worker.cpp)
target_link_libraries(convened_records PUBLIC convene_shm PRIVATE spdlog::spdlog PkgConfig::CONVENED_NEEDS)

add_subdirectory(etcd)

add_executable(convened
  process/acceptor.cpp process/certificates.cpp process/environment.cpp process/main.cpp
  process/libraries.cpp process/metrics_server.cpp process/runtime_directory.cpp process/server.cpp process/settings.cpp
  rpc/handlers.cpp
  service/backend.cpp
  shm/bus_guard.cpp shm/deduplicator.cpp shm/shm_backend.cpp shm/waits.cpp)
target_compile_definitions(convened PRIVATE CONVENE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convened PRIVATE
  convene_etcd convened_records convene_shm convene_wire convene_health_proto ${CONVENE_GRPC_REFLECTION}
  CLI11::CLI11 PkgConfig::CONVENED_NEEDS)
