#pragma once

#include "shm/owner/fork.hpp"
#include "shm/segment/segment.hpp"

namespace convene::shm {

/// Decides how long a waiter stays awake. Spinning pays while the awaited process runs on another core.
/// Yielding pays while it is runnable on this one, unless an unrelated process gets the core. Neither pays
/// in a long wait. A spinner lives for the whole wait, sleep included, to learn from it.
class Spinner {
 public:
  enum class Goal {
    event,  // Looks as often as it can.
    lock,   // Looks ever more rarely, since each look takes the cache line from the holder.
  };

  Spinner(const Segment& segment, Deadline deadline, Goal goal = Goal::event);
  Spinner(const Spinner&) = delete;
  Spinner& operator=(const Spinner&) = delete;
  ~Spinner();

  /// False when it is time to sleep.
  template <class Ready>
  bool wait(Ready&& ready) {
    while (pause()) {
      if (ready()) return true;
    }
    return false;
  }

 private:
  enum class Phase { spinning, yielding, sleeping };

  [[nodiscard]] bool pause();
  void spin();
  [[nodiscard]] bool yield();

  const Segment& segment_;
  Deadline deadline_;
  Goal goal_;
  Phase phase_ = Phase::spinning;
  Deadline began_{};  // The first and the latest reading of the clock.
  Deadline now_{};
  u32 gap_;
  u32 unclocked_spins_ = 0;
  u32 yields_ = 0;
};

}  // namespace convene::shm
