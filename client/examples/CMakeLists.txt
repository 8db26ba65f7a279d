foreach(example counter inference_server job_consumer job_producer worker_pool)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE convene::convene)
  set_target_properties(example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
