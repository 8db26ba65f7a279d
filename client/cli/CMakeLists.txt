find_package(nlohmann_json REQUIRED)

# The commands, compiled once for both programs. Each program brings its own copy of the library.
add_library(convene_commands STATIC
  arguments.cpp help.cpp lines.cpp options.cpp program.cpp quantities.cpp signals.cpp timeout.cpp
  inspect/deadlocks.cpp inspect/processes.cpp
  output/colour.cpp output/display.cpp output/listing.cpp output/json.cpp output/report.cpp
  supervise/background.cpp supervise/inbox.cpp supervise/phase_server.cpp supervise/supervisor.cpp
  supervise/workers.cpp
  verbs/arrive.cpp verbs/count.cpp verbs/locks.cpp verbs/objects.cpp verbs/queue.cpp verbs/run.cpp
  verbs/table.cpp verbs/values.cpp verbs/wait.cpp)
target_include_directories(convene_commands
  PUBLIC ${PROJECT_SOURCE_DIR} $<TARGET_PROPERTY:convene,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(convene_commands PRIVATE CONVENE_VERSION="${PROJECT_VERSION}")
target_link_libraries(convene_commands PUBLIC Threads::Threads PRIVATE nlohmann_json::nlohmann_json)

# Scripts start `convene` once for each task, and loading the C++ runtime would take longer than the command.
# So it contains the library and the runtime, in a shared build too.
add_executable(convene_cli local_main.cpp $<TARGET_OBJECTS:convene> $<TARGET_OBJECTS:convene_shm>)
set_target_properties(convene_cli PROPERTIES OUTPUT_NAME convene)
target_link_libraries(convene_cli PRIVATE convene_commands)
if(NOT CONVENE_SANITIZE)
  target_link_options(convene_cli PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--as-needed)
endif()
file(RELATIVE_PATH libexec_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
target_compile_definitions(convene_cli PRIVATE CONVENE_LIBEXEC="${libexec_from_bin}/convene")

# What `convene --server` becomes, so that local commands never load gRPC.
add_executable(convene_cli_remote remote_main.cpp)
set_target_properties(convene_cli_remote PROPERTIES OUTPUT_NAME convene-remote)
target_link_libraries(convene_cli_remote PRIVATE convene_commands convene_remote convene
  $<TARGET_NAME_IF_EXISTS:convene_checks>)

# The man page takes its commands and options from the same table as the help.
add_executable(convene_manual manual_main.cpp $<TARGET_OBJECTS:convene> $<TARGET_OBJECTS:convene_shm>)
target_link_libraries(convene_manual PRIVATE convene_commands)
add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/convene.1
  COMMAND convene_manual <share/convene.1.in >${CMAKE_CURRENT_BINARY_DIR}/convene.1
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} DEPENDS convene_manual share/convene.1.in)
add_custom_target(convene_man_page ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/convene.1)
