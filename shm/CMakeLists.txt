find_package(Boost 1.74 REQUIRED)

# An object library, so that the public library and the daemon each contain it and neither exports it.
add_library(convene_shm OBJECT
  base/cancellation.cpp base/client_support.cpp base/directory_location.cpp base/error.cpp base/text.cpp
  segment/directory.cpp segment/file.cpp segment/kept_file.cpp segment/segment.cpp
  owner/fork.cpp owner/object.cpp owner/recovery.cpp owner/seat.cpp
  wait/doorbell.cpp wait/sleeper.cpp wait/spinner.cpp
  kinds/cond_queue.cpp kinds/failure_records.cpp kinds/group.cpp kinds/leases.cpp kinds/lock.cpp
  objects/lifetime.cpp)
target_include_directories(convene_shm PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(convene_shm PUBLIC Threads::Threads PRIVATE Boost::headers)
set_target_properties(convene_shm PROPERTIES POSITION_INDEPENDENT_CODE ON)
