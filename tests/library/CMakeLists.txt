# Black-box tests of the public API. Suites whose names start with Threads never fork, for ThreadSanitizer.
add_executable(library_test
  bad_input_test.cpp cond_test.cpp examples_test.cpp fork_test.cpp lock_test.cpp objects_test.cpp
  cancellation_test.cpp crowd_test.cpp early_notice_test.cpp exec_test.cpp guard_test.cpp peers_test.cpp
  poller_test.cpp replacement_test.cpp reports_test.cpp rerun_test.cpp
  resources_test.cpp stress_test.cpp surroundings_test.cpp task_lifetime_test.cpp threads_test.cpp
  descendants_test.cpp restart_test.cpp room_test.cpp wait_group_test.cpp)
target_compile_definitions(library_test PRIVATE CONVENE_EXAMPLES_DIR="$<TARGET_FILE_DIR:example_counter>"
  CONVENE_READY_PROGRAM="$<TARGET_FILE:ready_program>")
add_dependencies(library_test example_counter example_job_consumer example_job_producer example_worker_pool
  example_inference_server example_read_write_lock example_lock_step ready_program)

add_executable(ready_program ready_program.cpp)
target_link_libraries(ready_program PRIVATE convene::convene)

add_executable(library_interposed_test interposed_test.cpp)
add_executable(library_queue_test queue_test.cpp)

foreach(test library_test library_interposed_test library_queue_test)
  target_link_libraries(${test} PRIVATE convene_test_main)
  gtest_discover_tests(${test} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endforeach()
