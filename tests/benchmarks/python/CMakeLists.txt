set(prepared ${PROJECT_BINARY_DIR}/python)
add_custom_target(bench_python COMMAND ${PROJECT_SOURCE_DIR}/tests/python/prepare ${prepared})
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench_python
  CONTENT "#!/bin/sh\nexec '${prepared}/venv/bin/python' -B '${CMAKE_CURRENT_SOURCE_DIR}/main.py' \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

add_test(NAME Benchmark.ComparesThePythonPackageWithItsPeers
  COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench_python --quick)
set_tests_properties(Benchmark.ComparesThePythonPackageWithItsPeers PROPERTIES FIXTURES_REQUIRED python)
