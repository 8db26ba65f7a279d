#include "shm/kinds/mutex_lock.hpp"

namespace convene::shm {

void MutexLock::unlock_without_holding() {
  u32 ancestor = locked_by_;
  const bool marked =
      ancestor != 0 && ancestor != this_process() && locked_by_.compare_exchange_strong(ancestor, 0);
  if (marked || inherited_.exchange(false)) return;
  // A Cond wait may have failed to retake the lock, and then a guard's destructor must not throw.
  if (is_removed() || thread_is_exiting()) return;
  throw_error(Errc::not_owner, name(), "this process does not hold the lock; unlock only after locking");
}

std::optional<bool> MutexLock::repair(const std::function<void()>& mend, Deadline deadline) {
  const u64 found = acquire(Mode::repair, deadline, nullptr);
  if (found == timed_out) return std::nullopt;
  // Unless `mend` returns, the word goes back as it was found.
  struct Holding {
    MutexLock& mutex;
    u64 word;
    u32 process = this_process();
    ~Holding() {
      if (process == this_process()) ignoring_errors([&] { mutex.release(word); });
    }
  } holding{*this, found};
  if (holding.word == clean) return false;
  mend();
  holding.word = clean;
  return true;
}

void MutexLock::describe(Status& status) {
  Lock::describe(status);
  const u64 word = header().lock;
  if (Seat::get(word) != 0 || Dirty::get(word) == 0) return;
  status.failures.push_back({.pid = static_cast<pid_t>(Pid::get(word)),
                             .reason = "it held the lock, which needs repair",
                             .lost = true});
  status.failure_count = 1;
}

}  // namespace convene::shm
