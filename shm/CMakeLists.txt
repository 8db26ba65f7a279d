find_package(Boost 1.74 REQUIRED)

# An object library, so that the public library and the daemon each contain it and neither exports it.
add_library(convene_shm OBJECT
  directory.cpp doorbell.cpp error.cpp failure_records.cpp file.cpp group.cpp leases.cpp lifetime.cpp line.cpp
  lock.cpp object.cpp process.cpp recovery.cpp seat.cpp segment.cpp sleeper.cpp spinner.cpp text.cpp)
target_include_directories(convene_shm PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(convene_shm PUBLIC Threads::Threads PRIVATE Boost::headers)
set_target_properties(convene_shm PROPERTIES POSITION_INDEPENDENT_CODE ON)
