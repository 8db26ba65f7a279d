# What `cmake --install` installs. No installed file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/convene)

function(convene_install_libraries export)
  install(TARGETS ${ARGN} EXPORT ${export} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export} NAMESPACE convene:: DESTINATION ${package_dir})
endfunction()

convene_install_libraries(convene-targets convene convene_shared)
install(DIRECTORY ../shm/include/ ../client/include/ TYPE INCLUDE)

# Source that was written for an earlier version still compiles, so a request for that one is met.
write_basic_package_version_file(convene-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/convene-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/convene-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/convene.pc.in convene.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/convene.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT CONVENE_PROGRAMS)
  return()
endif()

if(BUILD_SHARED_LIBS)
  convene_shared_library(convene_remote)
  convene_install_libraries(convene-remote-targets convene_remote)
  file(RELATIVE_PATH lib_from_helper ${CMAKE_INSTALL_FULL_LIBEXECDIR}/convene ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(convene_remote PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(convene_cli_remote PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_helper})
else()
  convene_install_libraries(convene-remote-targets convene_remote convene_wire convene_proto)
endif()
install(DIRECTORY ../client/remote/include/ TYPE INCLUDE)
install(DIRECTORY ../proto/convene/v1 DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/convene)
install(FILES ../proto/convene/error_info.proto DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/convene)

install(TARGETS convened convene_cli)
install(TARGETS convene_cli_remote DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/convene)
install(FILES ${PROJECT_BINARY_DIR}/client/cli/convene.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES convened.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ../client/cli/share/convene.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME convene)
install(FILES convened.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/convene)
install(DIRECTORY ../docs/ TYPE DOC REGEX "examples/(CMakeLists.txt|lint|prepare)$" EXCLUDE)
install(FILES ../CHANGELOG.md TYPE DOC)

# systemd looks under lib, whatever the directory for libraries is.
install(FILES systemd/convened.service DESTINATION lib/systemd/system)
install(FILES systemd/user/convened.service DESTINATION lib/systemd/user)
install(FILES systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME convene.conf)
install(FILES systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME convene.conf)
