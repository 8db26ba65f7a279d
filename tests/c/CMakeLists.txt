# The C API adds no logic to the C++ library, so these check that each call and field reaches it, and comes back.
add_executable(c_test bad_input_test.cpp calls_test.cpp carry_on_test.cpp poller_test.cpp servers_test.cpp
  queue_test.cpp threads_test.cpp)
target_link_libraries(c_test PRIVATE convene_test_main)
target_compile_definitions(c_test PRIVATE
  EPOLL_SERVER="$<TARGET_FILE:example_epoll_server>" ASIO_SERVER="$<TARGET_FILE:example_asio_server>"
  READY_PROGRAM="$<TARGET_FILE:ready_program>")
add_dependencies(c_test example_epoll_server example_asio_server ready_program)
gtest_discover_tests(c_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

add_executable(peer-c peer.c)
target_link_libraries(peer-c PRIVATE convene::convene)
