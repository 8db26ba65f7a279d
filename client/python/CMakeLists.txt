# Built through pyproject.toml, which supplies Python, nanobind and protoc.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
  src/convert.cpp src/interpreter.cpp src/locks.cpp src/module.cpp src/poller.cpp src/spawn.cpp src/tasks.cpp)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(_core PRIVATE CONVENE_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE convene::convene)
# Another extension in the process may have its own copy of the library.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
install(TARGETS _core DESTINATION convene)

# The messages of convene.remote, with the stubs for those who call the daemon themselves.
set(protos convene/v1/barrier.proto convene/v1/object.proto convene/v1/semaphore.proto
  convene/v1/wait_group.proto convene/wire/error_details.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_target(python_messages ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND Python::Interpreter -m grpc_tools.protoc -I${PROJECT_SOURCE_DIR}/proto
    --python_out=${generated} --pyi_out=${generated} --grpc_python_out=${generated} ${protos}
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}/convene/v1/__init__.py ${generated}/convene/wire/__init__.py)
install(DIRECTORY ${generated}/convene DESTINATION .)
