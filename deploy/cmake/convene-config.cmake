# Defines convene::convene and convene::shared, and convene::remote if gRPC and Protobuf are there.
# `find_package(convene REQUIRED COMPONENTS remote)` insists on the latter.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/convene-targets.cmake)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/convene-remote-targets.cmake)
  find_package(PkgConfig QUIET)
  if(PkgConfig_FOUND)
    pkg_check_modules(GRPC QUIET IMPORTED_TARGET grpc++ openssl protobuf)
    if(GRPC_FOUND)
      include(${CMAKE_CURRENT_LIST_DIR}/convene-remote-targets.cmake)
    endif()
  endif()
endif()

foreach(convene_component IN LISTS convene_FIND_COMPONENTS)
  if(TARGET convene::${convene_component})
    set(convene_${convene_component}_FOUND TRUE)
  elseif(convene_FIND_REQUIRED_${convene_component})
    set(convene_FOUND FALSE)
    string(CONCAT convene_NOT_FOUND_MESSAGE "There is no convene::${convene_component}. The only component is "
      "`remote`, which needs convene built with CONVENE_PROGRAMS, pkg-config, and gRPC's and Protobuf's headers.")
  endif()
endforeach()
