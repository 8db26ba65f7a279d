# Through pkg-config, since CMake's own module does not know what a recent Protobuf needs of Abseil.
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++ openssl protobuf)
find_program(CONVENE_PROTOC protoc REQUIRED)
find_program(CONVENE_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# A static library of generated code. MESSAGES and SERVICES are .proto files, relative to one of IMPORT_DIRS.
function(convene_proto_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "IMPORT_DIRS;MESSAGES;SERVICES")
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  list(TRANSFORM arg_IMPORT_DIRS PREPEND -I OUTPUT_VARIABLE imports)
  set(own ${arg_MESSAGES} ${arg_SERVICES})
  list(TRANSFORM own PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  file(GLOB own ${own})
  add_library(${target} STATIC)
  foreach(proto IN LISTS arg_MESSAGES arg_SERVICES)
    string(REGEX REPLACE "[.]proto$" "" stem ${out}/${proto})
    set(files ${stem}.pb.cc ${stem}.pb.h)
    set(plugin "")
    if(proto IN_LIST arg_SERVICES)
      list(APPEND files ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      set(plugin --grpc_out=${out} --plugin=protoc-gen-grpc=${CONVENE_GRPC_PLUGIN})
    endif()
    add_custom_command(OUTPUT ${files} DEPENDS ${own} VERBATIM
      COMMAND ${CONVENE_PROTOC} ${imports} --cpp_out=${out} ${plugin} ${proto})
    target_sources(${target} PRIVATE ${files})
    # The files of messages reuse their static names.
    set_source_files_properties(${stem}.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC PkgConfig::GRPC)
  target_compile_options(${target} PRIVATE -w)
  # Generated files are not ours to lint.
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_CLANG_TIDY "" EXPORT_COMPILE_COMMANDS OFF)
endfunction()

convene_proto_library(convene_proto
  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
  MESSAGES convene/wire/error_details.proto
  SERVICES convene/v1/barrier.proto convene/v1/object.proto convene/v1/semaphore.proto convene/v1/value.proto
    convene/v1/wait_group.proto)
# For the daemon alone, since a client may link the originals.
convene_proto_library(convene_health_proto
  IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR}
  MESSAGES convene/error_info.proto
  SERVICES grpc/health/v1/health.proto)

# What the daemon and the remote client share. Whoever links it supplies the library: `convene` or `convene_shm`.
add_library(convene_wire STATIC address.cpp tls.cpp wire.cpp)
target_include_directories(convene_wire
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/shm/include>)
target_link_libraries(convene_wire PUBLIC convene_proto)
set_target_properties(convene_wire PROPERTIES POSITION_INDEPENDENT_CODE ON)
