find_package(Boost 1.74 REQUIRED)

add_library(convene_remote
  address.cpp age.cpp barrier.cpp calls.cpp cond.cpp connection.cpp lease_calls.cpp leases.cpp objects.cpp
  resolver.cpp semaphore.cpp session.cpp shared.cpp stores.cpp wait_group.cpp)
add_library(convene::remote ALIAS convene_remote)
target_include_directories(convene_remote PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(convene_remote PUBLIC convene PRIVATE convene_wire $<BUILD_INTERFACE:Boost::headers>
  $<BUILD_INTERFACE:$<TARGET_NAME_IF_EXISTS:convene_checks>>)
# One translation unit, since reading gRPC's headers takes most of the time.
set_target_properties(convene_remote PROPERTIES EXPORT_NAME remote POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON)
