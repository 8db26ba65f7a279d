find_package(PkgConfig REQUIRED)
pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET hiredis)

add_executable(bench_remote crowd_rows.cpp main.cpp servers.cpp value_rows.cpp)
target_link_libraries(bench_remote PRIVATE convene::remote convene_etcd_proto convene_proto convene_test_daemon
  PkgConfig::HIREDIS)
set_target_properties(bench_remote PROPERTIES UNITY_BUILD ON)

# Only that it runs: speed is never a test.
add_test(NAME Benchmark.ComparesTheDaemonWithItsPeers COMMAND bench_remote --quick)
