find_package(benchmark REQUIRED)
find_program(GO go REQUIRED)

set(go_peer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/go-peer)
add_custom_command(
  OUTPUT ${go_peer}
  COMMAND ${CMAKE_COMMAND} -E env GOCACHE=${PROJECT_BINARY_DIR}/go-cache CGO_ENABLED=0
          ${GO} build -o ${go_peer} ${CMAKE_CURRENT_SOURCE_DIR}/go/main.go
  DEPENDS go/main.go)

find_package(PkgConfig REQUIRED)
pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)
find_program(MPIEXEC mpiexec.openmpi REQUIRED)
add_executable(mpi_peer mpi_peer.cpp)
target_link_libraries(mpi_peer PRIVATE PkgConfig::OPEN_MPI)
target_compile_definitions(mpi_peer PRIVATE OMPI_SKIP_MPICXX)

add_executable(bench_local
  barrier_rows.cpp c_rows.cpp call_rows.cpp group_rows.cpp limit_rows.cpp main.cpp monitor_rows.cpp
  poller_rows.cpp queue_rows.cpp trial.cpp ${go_peer})
target_link_libraries(bench_local PRIVATE convene::convene convene_test_support benchmark::benchmark)
target_compile_definitions(bench_local PRIVATE GO_PEER_PATH="${go_peer}"
  MPIEXEC_PATH="${MPIEXEC}" MPI_PEER_PATH="$<TARGET_FILE:mpi_peer>")
add_dependencies(bench_local mpi_peer)
if(TARGET convened AND TARGET convene_cli)
  target_sources(bench_local PRIVATE program_rows.cpp)
  target_link_libraries(bench_local PRIVATE convene_test_daemon)
  target_compile_definitions(bench_local PRIVATE CONVENE_PATH="$<TARGET_FILE:convene_cli>")
  add_dependencies(bench_local convene_cli convene_cli_remote)
endif()

# Only that it runs: speed is never a test.
add_test(NAME Benchmark.ComparesConveneWithItsPeers
  COMMAND bench_local --benchmark_repetitions=1 "--benchmark_filter=^(add . done|round, 2 workers|queue, 2 . 2|Queue of 64 B, 1 . 1)/")
