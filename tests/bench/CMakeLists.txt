add_subdirectory(local)
if(CONVENE_PROGRAMS AND NOT CONVENE_SANITIZE)
  add_subdirectory(remote)
endif()
