find_package(Boost 1.74 REQUIRED)

# An object library, so that the public library and the daemon each contain it and neither exports it.
add_library(convene_shm OBJECT
  base/cancellation.cpp base/client_support.cpp base/directory_location.cpp base/error.cpp base/kinds.cpp
  base/text.cpp
  segment/directory.cpp segment/file.cpp segment/kept_file.cpp segment/segment.cpp
  owner/daemon_log.cpp owner/doorbell.cpp owner/exit_alarm.cpp owner/fork.cpp owner/object.cpp
  owner/processes.cpp owner/recovery.cpp owner/seat.cpp owner/seat_index.cpp owner/suspects.cpp
  wait/event_sources.cpp wait/sleeper.cpp wait/spinner.cpp wait/wait.cpp wait/wait_set.cpp
  wait/yield_ban.cpp
  kinds/barrier.cpp kinds/claims.cpp
  kinds/cond_queue.cpp kinds/cond_wait.cpp kinds/failure_records.cpp kinds/group.cpp
  kinds/leases.cpp kinds/limit.cpp kinds/lock.cpp kinds/losses.cpp kinds/members.cpp kinds/mutex_lock.cpp
  kinds/permit_numbers.cpp kinds/room_queue.cpp kinds/room_wait.cpp
  kinds/semaphore.cpp kinds/settle.cpp kinds/table.cpp kinds/tasks.cpp
  kinds/queue/describe.cpp kinds/queue/heap.cpp kinds/queue/put.cpp kinds/queue/space.cpp kinds/queue/store.cpp
  kinds/queue/take.cpp kinds/queue/upkeep.cpp kinds/queue/waits.cpp
  objects/lifetime.cpp objects/runs.cpp objects/sweep.cpp)
target_include_directories(convene_shm PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(convene_shm PUBLIC Threads::Threads PRIVATE Boost::headers)
target_compile_options(convene_shm PRIVATE -fno-plt)  # As for the library.
set_target_properties(convene_shm PROPERTIES POSITION_INDEPENDENT_CODE ON)

# The remote client checks arguments as the library does. A shared library hides those checks, so it gets a copy.
if(BUILD_SHARED_LIBS)
  add_library(convene_checks STATIC EXCLUDE_FROM_ALL base/directory_location.cpp base/kinds.cpp base/text.cpp)
  target_include_directories(convene_checks PRIVATE include ${PROJECT_SOURCE_DIR} ${Boost_INCLUDE_DIRS})
  set_target_properties(convene_checks PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()
