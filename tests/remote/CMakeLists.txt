# What only the remote client does. tests/conformance has what it shares with the local one.
add_executable(remote_peer peer.cpp)
target_link_libraries(remote_peer PRIVATE convene::remote)
add_executable(lockstep_rank lockstep_rank.cpp)
target_link_libraries(lockstep_rank PRIVATE convene::remote)
target_include_directories(lockstep_rank PRIVATE ${PROJECT_SOURCE_DIR})

add_executable(remote_test
  client_test.cpp fixture.cpp interop_test.cpp leases_test.cpp local_test.cpp names_test.cpp network_test.cpp outage_test.cpp
  lockstep_test.cpp threads_test.cpp values_test.cpp)
target_link_libraries(remote_test PRIVATE convene::remote convene_proto convene_test_daemon convene_test_main)
target_compile_definitions(remote_test PRIVATE
  REMOTE_PEER_PATH="$<TARGET_FILE:remote_peer>" LOCKSTEP_RANK_PATH="$<TARGET_FILE:lockstep_rank>"
  LANGUAGES_DIR="${PROJECT_BINARY_DIR}/languages")
set_target_properties(remote_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(remote_test PRIVATE -O0)
add_dependencies(remote_test lockstep_rank remote_peer)
# AddressSanitizer is not told of the frames that a cancellation unwinds, and would take their red zones for those
# of later calls. With this option, locals live on a stack of its own, which it sets up afresh for each call.
gtest_discover_tests(remote_test TEST_FILTER -Interop.* DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 120 ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=1)

if(NOT CONVENE_SANITIZE)
  add_test(NAME Interop.TheExamplesBuild
    COMMAND ${PROJECT_SOURCE_DIR}/docs/examples/prepare ${PROJECT_BINARY_DIR}/languages)
  add_test(NAME Interop.NodeSharesGroupsWithCpp COMMAND remote_test --gtest_filter=Interop.*)
  set_tests_properties(Interop.TheExamplesBuild PROPERTIES FIXTURES_SETUP languages TIMEOUT 600)
  set_tests_properties(Interop.NodeSharesGroupsWithCpp PROPERTIES FIXTURES_REQUIRED languages TIMEOUT 240)
endif()
