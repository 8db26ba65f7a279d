#pragma once

#include "shm/process.hpp"

namespace convene::shm {

/// Decides how long a waiter stays awake. Spinning pays while the awaited process runs on another core, and
/// yielding pays while it is runnable on this one, unless busy strangers get the core instead. Each thread
/// learns which of them has paid lately.
class Spinner {
 public:
  /// False when it is time to sleep.
  template <class Ready>
  static bool wait(Ready&& ready, Deadline deadline) {
    Spinner spinner(deadline);
    while (spinner.pause()) {
      if (ready()) {
        spinner.succeeded();
        return true;
      }
    }
    return false;
  }

 private:
  explicit Spinner(Deadline deadline);
  [[nodiscard]] bool pause();
  [[nodiscard]] bool yield();
  void succeeded() const;

  Deadline deadline_;
  Deadline spin_end_{};
  Deadline yielded_at_{};
  u32 spins_ = 0;
  u32 yields_ = 0;
  bool spinning_;
};

}  // namespace convene::shm
