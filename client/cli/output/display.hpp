#pragma once

// The standard streams and the terminal. Nothing is buffered.

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

namespace convene::cli {

/// How often a progress line or `--watch` looks again.
inline constexpr std::chrono::milliseconds refresh_interval{500};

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

/// Erases the `ProgressLine`, if one is shown. Safe in a signal handler.
void erase_progress();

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
