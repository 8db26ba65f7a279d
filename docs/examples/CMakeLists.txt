foreach(example counter inference_server job_consumer job_producer read_write_lock lock_step worker_pool)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE convene::convene)
  set_target_properties(example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

add_executable(example_epoll_server epoll_server.c)
target_link_libraries(example_epoll_server PRIVATE convene::shared)
if(CONVENE_SANITIZE)
  set_target_properties(example_epoll_server PROPERTIES LINKER_LANGUAGE CXX)  # For the sanitizers' C++ runtime.
endif()

find_package(Boost 1.74 REQUIRED)
add_executable(example_asio_server asio_server.cpp)
target_link_libraries(example_asio_server PRIVATE convene::convene Boost::headers)
# Clang 14 cannot compile a coroutine under this check.
target_compile_options(example_asio_server PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

foreach(example epoll_server asio_server)
  set_target_properties(example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
