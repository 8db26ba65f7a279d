# Somebody else's project. The tests copy it out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(CONVENE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(convene GIT_REPOSITORY ${CONVENE_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(convene)
else()
  find_package(convene 0.1 REQUIRED COMPONENTS ${COMPONENTS})
endif()

add_executable(local local.cpp)
target_link_libraries(local PRIVATE convene::convene)

if(remote IN_LIST COMPONENTS)
  add_executable(remote remote.cpp google/rpc/status.proto)
  find_package(Protobuf REQUIRED)
  protobuf_generate(TARGET remote)
  target_include_directories(remote PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(remote PRIVATE convene::remote)
endif()
