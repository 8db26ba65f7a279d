#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <vector>

namespace convene::cli {

/// The signals that a supervisor catches and passes on.
inline constexpr std::array passed_signals{SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                           SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};

struct CaughtSignal {
  int number = 0;
  pid_t sender = 0;
  bool from_terminal = false;
};

/// What wakes the supervisor: a pipe that signal handlers, other threads and the keeper write to.
/// A process has at most one, and its handlers and descriptors stay until the process ends.
class Inbox {
 public:
  /// Starts to catch `passed_signals`, but for those that our caller ignores.
  Inbox();

  /// Readable when there is something to `take`.
  [[nodiscard]] int descriptor() const { return ends_[0]; }
  [[nodiscard]] int write_end() const { return ends_[1]; }

  /// Makes the supervisor look around. Async-signal-safe.
  static void wake(int write_end);

  /// Empties the pipe. As with pending signals, repeats of one signal are merged.
  void take(std::vector<CaughtSignal>& signals) const;

 private:
  std::array<int, 2> ends_{};
};

}  // namespace convene::cli
