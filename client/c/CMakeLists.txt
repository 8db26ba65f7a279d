# The C API is part of libconvene. It is compiled apart, so that a static C++ program does not carry it.
add_library(convene_c OBJECT
  arguments.cpp barrier.cpp cond.cpp errors.cpp group.cpp handles.cpp mutex.cpp objects.cpp poller.cpp results.cpp
  queue.cpp semaphore.cpp shared.cpp thread_state.cpp)
target_include_directories(convene_c PRIVATE $<TARGET_PROPERTY:convene,INCLUDE_DIRECTORIES>)
set_target_properties(convene_c PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_sources(convene PRIVATE $<TARGET_OBJECTS:convene_c>)

# Before 1.0 a minor version may change the ABI. Calls inside the library skip the PLT. It is never unloaded,
# since threads run its code when they exit.
function(convene_shared_library target)
  set(exports ${PROJECT_SOURCE_DIR}/deploy/cmake/exports.map)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions,-z,nodelete)
endfunction()

# convene::shared is libconvene.so, whether or not convene::convene is.
if(BUILD_SHARED_LIBS)
  convene_shared_library(convene)
  add_library(convene_shared INTERFACE)
  target_link_libraries(convene_shared INTERFACE convene)
else()
  add_library(convene_shared SHARED
    $<TARGET_OBJECTS:convene> $<TARGET_OBJECTS:convene_c> $<TARGET_OBJECTS:convene_shm>)
  convene_shared_library(convene_shared)
  target_compile_features(convene_shared INTERFACE cxx_std_20)
  target_include_directories(convene_shared
    INTERFACE $<BUILD_INTERFACE:$<TARGET_PROPERTY:convene,INTERFACE_INCLUDE_DIRECTORIES>>)
  target_link_libraries(convene_shared PUBLIC Threads::Threads)
  set_target_properties(convene_shared PROPERTIES OUTPUT_NAME convene LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/client)
endif()
set_target_properties(convene_shared PROPERTIES EXPORT_NAME shared)
add_library(convene::shared ALIAS convene_shared)
