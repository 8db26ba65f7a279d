# Built through pyproject.toml, which supplies Python and nanobind.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  src/convert.cpp src/interpreter.cpp src/interruptions.cpp src/locks.cpp src/module.cpp src/permits.cpp
  src/poller.cpp src/queue.cpp src/spawn.cpp src/standard.cpp src/tasks.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(_core PRIVATE CONVENE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE convene::convene)
# Another extension in the process may have its own copy of the library.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
install(TARGETS _core DESTINATION convene)
