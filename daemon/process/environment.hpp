#pragma once

// The daemon as a process: its signals, its standard descriptors and its resource limits.

#include <csignal>

namespace convene::daemon {

/// SIGTERM and SIGINT, which stop the daemon, and SIGHUP, which reloads its certificates and access rules.
sigset_t handled_signals();

/// Call before any thread starts. Blocks `handled_signals` for the Acceptor to read, and makes the most of
/// the process's limits. Throws if they are too low to serve.
void prepare_process();

/// Writes out the log and ends the process. Other threads are running, so no static destructor runs.
[[noreturn]] void exit_daemon(int code);

}  // namespace convene::daemon
