# Runs the real programs. Most tests run on every route: in shared memory, and through a daemon on each back end.
add_executable(cli_test
  arrive_test.cpp commands_test.cpp fixture.cpp input_test.cpp limit_test.cpp lock_test.cpp member_test.cpp
  namespace_test.cpp once_test.cpp queue_test.cpp ready_test.cpp recipe_test.cpp restart_test.cpp server_test.cpp
  signal_test.cpp status_test.cpp supervision_test.cpp terminal_test.cpp usage_test.cpp value_test.cpp)
target_link_libraries(cli_test PRIVATE convene_test_main convene_test_daemon convene_commands convene)
find_package(nlohmann_json REQUIRED)
target_link_libraries(cli_test PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(cli_test PRIVATE
  CONVENE_BIN_DIR="$<TARGET_FILE_DIR:convene_cli>" CONVENE_MAN_PAGE="${PROJECT_BINARY_DIR}/client/cli/convene.1"
  CONVENE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_target_properties(cli_test PROPERTIES UNITY_BUILD ON)
add_dependencies(cli_test convene_cli convene_cli_remote convene_man_page)
gtest_discover_tests(cli_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)
