#pragma once

#include <sys/types.h>

#include <array>
#include <vector>

namespace convene::cli {

struct CaughtSignal {
  int number = 0;
  pid_t sender = 0;
  bool from_terminal = false;
};

/// What wakes the supervisor: a pipe for its signal handlers, and an eventfd for other threads and the
/// keeper. A process has at most one, and its handlers and descriptors stay until the process ends.
class Inbox {
 public:
  /// Starts to catch `passed_signals`, but for those that our caller ignores.
  Inbox();

  /// One of them is readable when there is something to `take`.
  [[nodiscard]] int signals() const { return ends_[0]; }
  [[nodiscard]] int wakeup() const { return wakeup_; }

  /// Empties both. As with pending signals, repeats of one signal are merged.
  void take(std::vector<CaughtSignal>& caught) const;

 private:
  std::array<int, 2> ends_{};
  int wakeup_;
};

}  // namespace convene::cli
