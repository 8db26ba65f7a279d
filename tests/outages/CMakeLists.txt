# One set of scenarios for the remote clients of C++, Python and Go, and for the command line.
add_executable(outage-cpp peer.cpp)
target_link_libraries(outage-cpp PRIVATE convene::remote)
add_library(suspension MODULE suspension.cpp)

add_executable(outages_test fixture.cpp scenarios_test.cpp)
target_link_libraries(outages_test PRIVATE convene::remote convene_test_daemon convene_test_main)
target_compile_definitions(outages_test PRIVATE
  BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" SUSPENSION_PATH="$<TARGET_FILE:suspension>"
  PYTHON_PATH="${PROJECT_BINARY_DIR}/python/venv/bin/python" PYTHON_PEER_PATH="${CMAKE_CURRENT_SOURCE_DIR}/peer.py")
set_target_properties(outages_test PROPERTIES UNITY_BUILD ON)
add_dependencies(outages_test outage-cpp outage-go suspension convene_cli convene_cli_remote)
gtest_discover_tests(outages_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  PROPERTIES TIMEOUT 120 FIXTURES_REQUIRED python)
