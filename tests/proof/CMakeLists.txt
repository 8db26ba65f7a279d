# The evidence behind docs/guarantees.md. These reach into shm/, whose symbols a shared library hides.
if(BUILD_SHARED_LIBS)
  return()
endif()

add_executable(proof_test limits_test.cpp released_test.cpp
  storm/barrier_test.cpp storm/mixed_test.cpp storm/replacement_test.cpp
  storm/queue_test.cpp storm/slots_test.cpp storm/storm.cpp storm/visits.cpp storm/worker.cpp)
target_link_libraries(proof_test PRIVATE convene_test_main)
target_compile_definitions(proof_test PRIVATE CONVENE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
if(CONVENE_PROGRAMS)
  target_link_libraries(proof_test PRIVATE convene_test_daemon)
  target_compile_definitions(proof_test PRIVATE CONVENE_HAS_DAEMON)
endif()
gtest_discover_tests(proof_test TEST_FILTER *Storm.*:Format* DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)

if(CONVENE_SANITIZE)
  return()
endif()

# One at a time, since together they could use up the machine's process ids.
gtest_discover_tests(proof_test TEST_FILTER Limits.* DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 120 RESOURCE_LOCK process_ids)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_package(zydis REQUIRED)
  add_executable(points_test
    points/barrier_test.cpp points/cond_test.cpp points/group_test.cpp points/lifetime_test.cpp
    points/limit_test.cpp points/lock_test.cpp points/members_test.cpp points/poller_test.cpp
    points/program_test.cpp points/replacement_test.cpp points/slots_test.cpp points/waiting_rule_test.cpp
    points/queue_test.cpp
    points/effect.cpp points/groups.cpp points/limited.cpp points/simulation.cpp points/stage.cpp
    points/tracee.cpp)
  target_link_libraries(points_test PRIVATE convene_test_main Zydis::Zydis ${CMAKE_DL_LIBS})
  target_compile_definitions(points_test PRIVATE CONVENE_READY_PROGRAM="$<TARGET_FILE:ready_program>")
  add_dependencies(points_test ready_program)
  # Keeps the dynamic linker's instructions out of the traces, and makes each fork cheaper.
  target_link_options(points_test PRIVATE LINKER:-z,now -static-libstdc++ -static-libgcc)
  gtest_discover_tests(points_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endif()

# libFuzzer needs Clang, whatever compiles the rest, so shm/ is compiled again as one translation unit.
find_program(CLANG clang++ REQUIRED)
get_target_property(fuzzed convene_shm SOURCES)
list(TRANSFORM fuzzed PREPEND shm/)
list(APPEND fuzzed tests/support/temp_dir.cpp tests/proof/segment_fuzzer.cpp)
list(TRANSFORM fuzzed REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN fuzzed "" fuzzed)
file(CONFIGURE OUTPUT fuzzed.cpp CONTENT "${fuzzed}")
set(fuzzer ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/segment_fuzzer)
add_custom_command(OUTPUT ${fuzzer} DEPFILE fuzzed.d
  COMMAND ${CLANG} -std=c++20 -g1 -Wall -Wextra -Wconversion $<$<BOOL:${CONVENE_WERROR}>:-Werror>
    -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
    -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/shm/include -MD -MF fuzzed.d fuzzed.cpp -o ${fuzzer}
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/fuzzed.cpp COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(segment_fuzzer ALL DEPENDS ${fuzzer})

file(GLOB seeds fixtures/*/*)
list(JOIN seeds , seeds)
add_test(NAME Fuzzer.NoSegmentCrashesOrHangsItsReader
  COMMAND ${fuzzer} -seed=1 -runs=3000 -timeout=30 -max_len=24576 -seed_inputs=${seeds})
