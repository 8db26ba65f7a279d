add_executable(bench_etcd main.cpp)
target_link_libraries(bench_etcd PRIVATE convene_proto convene_test_etcd)

# Only that it runs: speed is never a test.
add_test(NAME Benchmark.ComparesTheEtcdBackEndWithACounterOnEtcd COMMAND bench_etcd --quick)
