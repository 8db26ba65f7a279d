cmake_minimum_required(VERSION 3.25)
project(convene VERSION 0.1.0 DESCRIPTION "Crash-safe WaitGroup and Cond for Linux processes" LANGUAGES CXX)

include(GNUInstallDirs)

# As another project's dependency, convene builds the library alone, which needs only Boost's headers.
option(CONVENE_PROGRAMS "Build the daemon, the command line and the gRPC client" ${PROJECT_IS_TOP_LEVEL})
option(CONVENE_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${CONVENE_WERROR}>:-Werror>)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, examples and benchmarks" ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
endif()

find_package(Threads REQUIRED)

add_subdirectory(shm)
if(CONVENE_PROGRAMS)
  add_subdirectory(proto)
endif()
add_subdirectory(client)
if(CONVENE_PROGRAMS)
  add_subdirectory(daemon)
endif()
add_subdirectory(deploy)

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
