#pragma once

#include <functional>
#include <optional>

#include "shm/kinds/lock.hpp"

namespace convene::shm {

/// A Mutex. It is dirty while held, so a death leaves it in need of repair.
class MutexLock final : public Lock {
 public:
  static constexpr Kind own_kind = Kind::mutex;
  static constexpr Blueprint blueprint{.identity = {.kind = own_kind}};
  static constexpr Mode mode = Mode::refuse_dirty;

  using Lock::Lock;

  /// False at the deadline.
  [[nodiscard]] bool lock(Deadline deadline, const std::stop_token* stop) {
    if (acquire(mode, deadline, stop) == timed_out) return false;
    adopt();
    return true;
  }

  /// Makes this process the holder of a lock that it has just taken.
  void adopt() {
    if (locked_by_.load(std::memory_order_relaxed) != 0) inherited_ = true;
    locked_by_.store(this_process(), std::memory_order_relaxed);
    taken_while_exiting_.store(thread_is_exiting(), std::memory_order_relaxed);
  }

  /// Throws `not_owner`, except once in a child that was forked while its parent held the lock. A thread
  /// that was cancelled, or has exited, since the lock was taken leaves it dirty, as a death does. So
  /// does a caller that was `interrupted`.
  void unlock(bool interrupted = false) {
    if (locked_by_.load(std::memory_order_relaxed) != this_process()) return unlock_without_holding();
    locked_by_.store(0, std::memory_order_relaxed);
    const bool cut_short =
        interrupted || (thread_is_exiting() && !taken_while_exiting_.load(std::memory_order_relaxed));
    release(cut_short ? Pid::put(static_cast<u64>(pid())) | dirty : clean);
  }

  /// Takes the lock, and runs `mend` if it is dirty. Returns whether it was, or nothing at the deadline.
  std::optional<bool> repair(const std::function<void()>& mend, Deadline deadline);

  [[nodiscard]] Shape shape() const override { return {own_kind}; }

 private:
  void describe(Status& status) override;
  void unlock_without_holding();

  // The process that holds the lock through this object, or an ancestor that did at the fork. Relaxed, since
  // the lock itself orders its writers.
  std::atomic<u32> locked_by_{0};
  std::atomic<bool> taken_while_exiting_{false};
  std::atomic<bool> inherited_{false};  // Such an ancestor's mark has been overwritten.
};

}  // namespace convene::shm
