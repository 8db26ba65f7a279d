#pragma once

#include <algorithm>
#include <array>
#include <csignal>

namespace convene::cli {

/// The signals by which people and programs ask a process to end.
inline constexpr std::array ending_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

constexpr bool asks_to_end(int signal) { return std::ranges::count(ending_signals, signal) > 0; }

/// Installs a handler, unless our caller chose to ignore the signal.
void handle_signal(int number, void (*handler)(int, siginfo_t*, void*));

/// Makes `ending_signals` erase the progress line and end the process, also as PID 1, which the kernel spares
/// their default action. The library needs no cleaning up.
void exit_on_signals();

/// What one of those signals then does. Safe in a signal handler.
[[noreturn]] void end_by(int number, bool from_terminal);

/// Dies of the signal, or as PID 1 exits as if it had. A shell that saw a Ctrl-C ends its script only if its
/// command died of it.
[[noreturn]] void die_of(int number);

}  // namespace convene::cli
