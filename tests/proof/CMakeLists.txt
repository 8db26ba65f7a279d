# The evidence behind docs/guarantees.md. These reach into shm/, whose symbols the library does not export.
function(convene_proof_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE convene_test_main convene_shm)
endfunction()

if(NOT CONVENE_SANITIZE AND NOT BUILD_SHARED_LIBS AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_package(zydis REQUIRED)
  convene_proof_test(points_test
    points/cond_test.cpp points/effect.cpp points/group_test.cpp points/lifetime_test.cpp points/lock_test.cpp
    points/simulation.cpp points/stage.cpp points/tracee.cpp)
  target_link_libraries(points_test PRIVATE Zydis::Zydis ${CMAKE_DL_LIBS})
  # Keeps the dynamic linker's instructions out of the traces, and makes each fork cheaper.
  target_link_options(points_test PRIVATE LINKER:-z,now -static-libstdc++ -static-libgcc)
  gtest_discover_tests(points_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endif()
