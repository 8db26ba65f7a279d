# Runs the Go module's own tests, and builds its peer and benchmark, against this build's libconvene.so.
find_program(GO go REQUIRED)
set(module ${PROJECT_SOURCE_DIR}/client/go)

# `go/go` in the build directory is the go command, set up for that.
set(go ${PROJECT_BINARY_DIR}/go/go)
configure_file(go.in ${go} @ONLY)
configure_file(convene.pc.in ${PROJECT_BINARY_DIR}/go/convene.pc @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.go)
function(convene_go_program name package)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  add_custom_command(OUTPUT ${program}
    COMMAND ${go} build -o ${program} ${package} COMMAND ${CMAKE_COMMAND} -E touch ${program}
    WORKING_DIRECTORY ${module} DEPENDS ${sources} convene_shared)
  add_custom_target(${name} ALL DEPENDS ${program})
endfunction()
convene_go_program(peer-go ./internal/peer)
convene_go_program(outage-go ./internal/outage)
convene_go_program(bench_go ./internal/bench)

add_test(NAME Go.TheLocalPackagePassesUnderTheRaceDetector
  COMMAND ${go} test -race -count=1 . WORKING_DIRECTORY ${module})
add_test(NAME Go.TheRemotePackagePassesUnderTheRaceDetector
  COMMAND ${go} test -race -count=1 ./remote WORKING_DIRECTORY ${module})
add_test(NAME Benchmark.TimesTheGoPackage COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench_go -trials 1)

# One at a time, so that each finds in the cache what the one before has compiled.
set_tests_properties(
  Go.TheLocalPackagePassesUnderTheRaceDetector
  Go.TheRemotePackagePassesUnderTheRaceDetector
  PROPERTIES TIMEOUT 900 RESOURCE_LOCK go)
