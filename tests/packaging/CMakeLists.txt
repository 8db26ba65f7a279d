# Outside programs cannot link a sanitized library, so only the demo runs on one.
add_test(NAME Demo.TellsTheWaiterWhoDied COMMAND ${PROJECT_SOURCE_DIR}/deploy/demo ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(CONVENE_SANITIZE)
  return()
endif()

set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/deb)

# Runs `script` with the part of the name after the dot. Further arguments are test properties.
function(convene_script_test name script)
  string(REGEX REPLACE ".*[.]" "" case ${name})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${case})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ${ARGN}
    ENVIRONMENT "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR};PACKAGE_DIR=${package_dir}")
endfunction()

convene_script_test(Manual.ExamplesRunTwice.Python manual.sh FIXTURES_REQUIRED python)
convene_script_test(Manual.ExamplesRunTwice.Go manual.sh RESOURCE_LOCK go)
foreach(language Cpp C Shell)
  convene_script_test(Manual.ExamplesRunTwice.${language} manual.sh)
endforeach()

convene_script_test(Wheel.InstallsWithNoCompiler wheel.sh FIXTURES_REQUIRED python)
convene_script_test(Settings.AreReadAsTypedOrRefusedByName settings.sh)

foreach(case
    ACProgramLinksEitherLibrary
    AMovedInstallationServesFindPackageAndPkgConfig
    FetchContentNeedsOnlyBoostHeadersAndBuildsWithClang
    AnotherCLibraryIsRefusedByName
    AStaticProgramRollsBackWhenItsThreadExits
    TheSharedLibraryExportsOnlyThePublicApi
    TheProgramsNeedNoTestPackage)
  convene_script_test(Install.${case} library.sh)
endforeach()

convene_script_test(Package.IsBuiltByOneCommand package.sh FIXTURES_SETUP package)
foreach(case
    HasNoLintianError
    ItsServiceScoresUnderTwoForExposure
    ItsManualAndSettingsNameEveryOption
    ServesUnderARealSystemd)
  convene_script_test(Package.${case} package.sh FIXTURES_REQUIRED package)
endforeach()
