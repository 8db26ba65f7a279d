add_subdirectory(local)
