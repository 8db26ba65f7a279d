# Directories, processes and handshakes. Free of GoogleTest, so that benchmarks can use it too.
add_library(convene_test_support STATIC network.cpp process.cpp sync.cpp temp_dir.cpp)
target_include_directories(convene_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(convene_test_support PUBLIC Threads::Threads)

# In place of GTest::gtest_main: a check that fails in a forked process fails the test. Has expect.hpp.
add_library(convene_test_main STATIC main.cpp)
target_link_libraries(convene_test_main PUBLIC convene_test_support convene::convene GTest::gmock GTest::gtest)

# Starts, kills and restarts a real daemon, and an etcd for it.
if(CONVENE_PROGRAMS)
  add_library(convene_test_daemon STATIC daemon.cpp deployment.cpp)
  target_link_libraries(convene_test_daemon PUBLIC convene_test_support)
  target_compile_definitions(convene_test_daemon PRIVATE CONVENED_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/convened")
  add_dependencies(convene_test_daemon convened)
endif()

if(CONVENE_PROGRAMS AND CONVENE_SANITIZE MATCHES address)
  target_sources(convene_test_daemon INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${CMAKE_CURRENT_SOURCE_DIR}/asan_fork.cpp>)
endif()

if(CONVENE_PROGRAMS AND CONVENE_SANITIZE MATCHES thread)
  target_sources(convened PRIVATE tsan_grpc.cpp)
endif()
