# Programs link the library statically, so one that was built with version 0.1 meets ours on the same objects.
# It is built from the project's history, which a source archive lacks.
set(release c8e230e)
execute_process(COMMAND git cat-file -e ${release} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  RESULT_VARIABLE missing ERROR_QUIET)
if(missing OR CONVENE_SANITIZE)
  return()
endif()

set(peer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/released_peer)
add_custom_command(OUTPUT ${peer} DEPENDS build-released released_peer.cpp VERBATIM
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-released ${release} ${CMAKE_CXX_COMPILER} ${peer})

add_executable(upgrade_test upgrade_test.cpp ${peer})
target_link_libraries(upgrade_test PRIVATE convene_test_main)
target_compile_definitions(upgrade_test PRIVATE RELEASED_PEER_PATH="${peer}")
gtest_discover_tests(upgrade_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
