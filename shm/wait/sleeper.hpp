#pragma once

#include <optional>
#include <stop_token>

#include "shm/owner/object.hpp"
#include "shm/wait/doorbell.hpp"

namespace convene::shm {

/// One blocked thread and its slot. All sleeping happens here. A sleeper also wakes on a slow tick to look
/// for the dead and for a deleted file, so that no wait depends on a daemon or on a ring.
class Sleeper {
 public:
  /// `stop` must outlive the sleeper.
  Sleeper(Object& object, const std::stop_token& stop);
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper();

  [[nodiscard]] u32 slot() const { return slot_; }

  /// Sleeps at most once, unless `ready` holds after the doorbell is armed. Returns that answer.
  template <class Ready>
  bool nap(Ready&& ready, u64 ticket, Deadline until) {
    arm(object_, slot_, ticket);
    const bool was_ready = ready();
    if (!was_ready) sleep(until);
    disarm(object_, slot_);
    return was_ready;
  }

  /// False at the deadline or a stop request. Throws `removed`.
  template <class Ready>
  bool wait(Ready&& ready, u64 ticket, Deadline deadline) {
    while (!nap(ready, ticket, deadline) && !ready()) {
      if (gives_up(deadline)) return ready();
    }
    return true;
  }

  /// Whether the wait is over. Before it says so, it looks for the dead.
  [[nodiscard]] bool gives_up(Deadline deadline);

 private:
  struct Ring {
    const Sleeper* sleeper;
    void operator()() const { ring(sleeper->object_, sleeper->slot_); }
  };

  void sleep(Deadline until);

  Object& object_;
  const std::stop_token& stop_;
  u32 slot_;
  u32 process_ = this_process();
  Deadline next_tick_{};
  std::optional<std::stop_callback<Ring>> on_stop_;
};

}  // namespace convene::shm
