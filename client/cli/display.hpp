#pragma once

// The standard streams and the terminal. Nothing is buffered.

#include <csignal>
#include <mutex>
#include <string>
#include <string_view>

namespace convene::cli {

inline constexpr int exit_interrupted = 128 + SIGINT;

/// To standard output. Throws if it cannot be written.
void print(std::string_view text);

/// To standard error, after the program's name.
void complain(std::string_view message);

/// Whether it is a terminal that can move its cursor.
bool is_terminal(int descriptor);

/// Replaces the screen's contents with as much of `text` as fits.
void redraw_screen(std::string_view text, bool first);

/// Opens /dev/null for standard streams that are closed, so that no other file takes their numbers.
void reserve_standard_streams();

/// Installs a handler, unless our caller chose to ignore the signal.
void handle_signal(int number, void (*handler)(int, siginfo_t*, void*));

/// Makes SIGINT erase the progress line and end the process. The library needs no more than that.
void exit_on_interrupt();

/// Dies of SIGINT. A shell that saw the same Ctrl-C ends its script only if its command does so.
[[noreturn]] void die_of_interrupt();

/// One line on standard error that is redrawn in place. Thread-safe.
class ProgressLine {
 public:
  /// False once it is closed.
  bool show(const std::string& text);
  /// Erases it for good.
  void close();

 private:
  std::mutex mutex_;
  bool closed_ = false;
};

}  // namespace convene::cli
