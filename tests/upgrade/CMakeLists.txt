# Programs link the library statically, so those that were built with earlier versions meet ours on the same objects.
# They are built from the project's history. Where that is missing, as in a source archive, these tests fail.
if(CONVENE_SANITIZE)
  return()
endif()

set(peer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/released_peer)
function(convene_released_peer version commit)
  add_test(NAME Upgrade.BuildsAProgramOf${version}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-released ${commit} ${CMAKE_CXX_COMPILER} ${peer}-${version})
  set_tests_properties(Upgrade.BuildsAProgramOf${version} PROPERTIES FIXTURES_SETUP released TIMEOUT 900)
endfunction()
convene_released_peer(0.1 c8e230e)
convene_released_peer(0.2.1 fb85bf9)

add_executable(upgrade_test upgrade_test.cpp)
target_link_libraries(upgrade_test PRIVATE convene::remote convene_test_daemon convene_test_main)
target_compile_definitions(upgrade_test PRIVATE RELEASED_PEER_PATH="${peer}")
gtest_discover_tests(upgrade_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120 FIXTURES_REQUIRED released)
