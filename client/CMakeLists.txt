add_library(convene
  local/barrier.cpp local/children.cpp local/cond.cpp local/mutex.cpp local/objects.cpp local/opening.cpp
  local/program.cpp local/semaphore.cpp local/shared.cpp local/spawn.cpp local/streams.cpp local/wait_group.cpp
  local/exec.cpp local/launch.cpp local/poller.cpp
  local/job.cpp local/keeper.cpp local/procfs.cpp local/terminate.cpp local/users.cpp
  local/queue.cpp
  $<TARGET_OBJECTS:convene_shm>)
add_library(convene::convene ALIAS convene)
target_compile_features(convene PUBLIC cxx_std_20)
target_include_directories(convene
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/shm/include>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(convene PUBLIC Threads::Threads)
target_compile_options(convene PRIVATE -fno-plt)  # The fast paths call `time`, and this spares them a jump.
set_target_properties(convene PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)  # pip builds the Python package and nothing else.
  add_subdirectory(python)
  return()
endif()

add_subdirectory(c)

if(CONVENE_PROGRAMS)
  add_subdirectory(remote)
  add_subdirectory(cli)
endif()
