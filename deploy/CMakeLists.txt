# What `cmake --install` installs. No installed file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/convene)

# Before 1.0 a minor version may change the ABI.
function(convene_install_library target export)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINK_DEPENDS ${exports})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  install(TARGETS ${target} ${ARGN} EXPORT ${export} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${export} NAMESPACE convene:: DESTINATION ${package_dir})
endfunction()

convene_install_library(convene convene-targets)
install(DIRECTORY ../shm/include/ ../client/include/ TYPE INCLUDE)

write_basic_package_version_file(convene-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/convene-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/convene-config-version.cmake
  DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/convene.pc.in convene.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/convene.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
