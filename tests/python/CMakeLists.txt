add_executable(peer-cpp peer.cpp)
target_link_libraries(peer-cpp PRIVATE convene::convene)

# The C++ program of docs/remote.md, for test_remote_manual.py. It gets the address of the test's daemon.
set(page ${PROJECT_SOURCE_DIR}/docs/remote.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX REPLACE ".*```cpp\n([^`]*)```.*" "#include <cstdlib>\n\\1" program "${text}")
string(REPLACE [["head.example:7070"]] [[std::getenv("HEAD")]] program "${program}")
file(CONFIGURE OUTPUT manual_worker.cc CONTENT "${program}" @ONLY)
add_executable(manual-worker ${CMAKE_CURRENT_BINARY_DIR}/manual_worker.cc)
target_link_libraries(manual-worker PRIVATE convene::remote)

set(prepared ${PROJECT_BINARY_DIR}/python)
add_test(NAME Python.InstallsFromAGitUrl COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prepare ${prepared})
set_tests_properties(Python.InstallsFromAGitUrl PROPERTIES FIXTURES_SETUP python TIMEOUT 1200 COST 100)

# Runs the tests that `selection` picks, as with pytest's -k.
function(convene_python_test name selection)
  add_test(NAME ${name} COMMAND ${prepared}/venv/bin/pytest -q -k ${selection} --basetemp=${prepared}/${name}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED python TIMEOUT 600
    ENVIRONMENT "CONVENE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1")
endfunction()

convene_python_test(Python.Local "not remote and not languages and not test_standard")
convene_python_test(Python.Standard "test_standard and not cpython and not storm")
convene_python_test(Python.Standard.PassesCPythonsTests "test_standard and cpython")
convene_python_test(Python.Standard.SurvivesAStormOfKills "test_standard and storm")
convene_python_test(Python.Remote "remote")
convene_python_test(Languages.MeetOnTheSameObjectsAndEachIsKilled "languages")
