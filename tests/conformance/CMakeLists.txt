# What every client does on every back end. The scenarios are compiled once for each header in drivers/, which
# supplies the classes under test and the routes to run them on.
function(convene_conformance driver library)
  set(test conformance_${driver}_test)
  set(peer conformance_${driver}_peer)
  add_executable(${peer} peer.cpp)
  add_executable(${test}
    barrier_test.cpp limit_test.cpp members_test.cpp once_test.cpp replacement_test.cpp rerun_test.cpp
    retry_test.cpp semaphore_test.cpp slots_test.cpp unclaimed_test.cpp wait_group_test.cpp)
  foreach(target ${peer} ${test})
    target_compile_definitions(${target} PRIVATE DRIVER="tests/conformance/drivers/${driver}.hpp")
    target_link_libraries(${target} PRIVATE ${library} convene_test_daemon)
  endforeach()
  target_compile_definitions(${test} PRIVATE PEER_PATH="$<TARGET_FILE:${peer}>")
  target_link_libraries(${test} PRIVATE convene_test_main)
  add_dependencies(${test} ${peer})
  gtest_discover_tests(${test} TEST_PREFIX Conformance.${driver}. DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 120)
endfunction()

convene_conformance(local convene::convene)
convene_conformance(poller convene::convene)
convene_conformance(remote convene::remote)
