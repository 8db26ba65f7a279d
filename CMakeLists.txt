cmake_minimum_required(VERSION 3.25)
project(convene VERSION 0.3.0 DESCRIPTION "Crash-safe WaitGroup, Barrier, Semaphore, Queue and locks for Linux processes" LANGUAGES CXX)

if(POLICY CMP0167)
  cmake_policy(SET CMP0167 OLD)  # FindBoost also finds a Boost that is only a folder of headers.
endif()

include(GNUInstallDirs)

# As another project's dependency, convene builds the library alone, which needs only Boost's headers.
option(CONVENE_PROGRAMS "Build the daemon, the command line and the gRPC client" ${PROJECT_IS_TOP_LEVEL})
option(CONVENE_INSTALL "Add convene to `cmake --install`" ${PROJECT_IS_TOP_LEVEL})
option(CONVENE_WERROR "Treat warnings as errors" OFF)
option(CONVENE_QUICK_TESTS "Leave the tests and benchmarks unoptimised, so that they build sooner" OFF)
option(CONVENE_QUICK_BUILD "Optimise only the library, so that the programs build sooner too" OFF)
set(CONVENE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-fno-semantic-interposition -Wall -Wextra -Wconversion -Werror=switch
  $<$<BOOL:${CONVENE_WERROR}>:-Werror>)
if(CONVENE_QUICK_BUILD)
  add_compile_options($<$<NOT:$<IN_LIST:$<TARGET_PROPERTY:NAME>,convene$<SEMICOLON>convene_shm>>:-O0>)
endif()
if(CONVENE_SANITIZE)
  # The vptr check opens a pipe, and so reports falsely in a process that has run out of descriptors.
  add_compile_options(-fsanitize=${CONVENE_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${CONVENE_SANITIZE})
  if(CONVENE_SANITIZE MATCHES address)
    add_compile_definitions(__SANITIZE_ADDRESS__=1)  # Clang 14 does not define it.
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, examples and benchmarks" ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  if(BUILD_TESTING)
    enable_language(C)
    set(CMAKE_C_STANDARD 99)
    set(CMAKE_C_EXTENSIONS OFF)
  endif()
endif()

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #include <features.h>
  static_assert(__GLIBC__ * 100 + __GLIBC_MINOR__ >= 234, \"\");
  int main() {}" CONVENE_HAS_GLIBC)
if(NOT CONVENE_HAS_GLIBC)
  unset(CONVENE_HAS_GLIBC CACHE)
  message(FATAL_ERROR "convene needs Linux with glibc 2.34 or later, as in RHEL 9, Ubuntu 22.04 and Debian 12. "
    "${CMAKE_CXX_COMPILER} builds for an older glibc, or for another C library such as musl.")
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
if(CONVENE_INSTALL)
  add_subdirectory(deploy)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(docs/examples)
  add_subdirectory(tests)
endif()
