# Somebody else's project, which has no C++ compiler enabled.
cmake_minimum_required(VERSION 3.25)
project(consumer C)

find_package(convene REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE convene::shared)
