#pragma once

#include <optional>
#include <stop_token>

#include "shm/owner/object.hpp"
#include "shm/wait/spinner.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// The lock of a Mutex or Shared: one word that names its holder. Only the holder changes a held word, or a
/// recoverer once the holder is dead. The lock is never handed to a sleeper, who may be stopped.
class Lock : public Object {
 public:
  enum class Mode {
    refuse_dirty,  // Mutex::lock: throws `owner_died`, and is dirty while held.
    repair,        // Mutex::repair: takes it anyway, and is dirty while held.
    keep_dirty,    // Shared: takes it as it is.
  };

  using Object::Object;

  void settle() final {}
  [[nodiscard]] LeaseSummary leases() const final { return {}; }
  void extend_leases() final {}

 protected:
  using Dirty = Bits<0, 1>;  // What it guards may be half written. Outlives a dead holder, with its pid.
  using Pid = Bits<1, 22>;
  using Seat = Bits<24, 40>;  // 0 while the lock is free.
  static constexpr u64 clean = 0;
  static constexpr u64 dirty = Dirty::put(1);
  static constexpr u64 timed_out = ~u64{0};  // No free word. An optional would cost a third of the lock.

  /// Returns the free word that it replaced, or `timed_out`. Throws `cancelled`. `stop` may be null.
  [[nodiscard]] u64 acquire(Mode mode, Deadline deadline, const std::stop_token* stop) {
    check_file_lately();
    u64 expected = clean;
    if (header().reservation.load() == 0 &&
        header().lock.compare_exchange_strong(expected, held(mode, clean))) {
      return clean;
    }
    return acquire_slowly(mode, deadline, stop);
  }

  /// Leaves `word` behind, which names no seat.
  void release(u64 word) {
    // Not sequentially consistent, which would double the cost of an uncontended lock. The load below may
    // then pass this store and miss a waiter that is about to sleep; see `LockWait::poll`.
    Header& cells = header();
    cells.lock.store(word, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (cells.wake_wanted.load(std::memory_order_relaxed) != 0) wake();
  }

  [[nodiscard]] u64 held(Mode mode, u64 found) {
    const u64 own = seat();
    return Seat::put(own) | Pid::put(static_cast<u64>(pid())) |
           (mode == Mode::keep_dirty ? found & dirty : dirty);
  }

  void describe(Status& status) override;

 private:
  friend class LockWait;

  static bool is_dead(u64 word, Probe& probe) {
    return Seat::get(word) != 0 && probe.is_dead(Seat::get(word));
  }
  void recover_held(Probe& probe, Search search, Recoveries& done) final;
  [[nodiscard]] bool has_dead_holder(Probe& probe) const final { return is_dead(header().lock, probe); }

  [[nodiscard]] u64 acquire_slowly(Mode mode, Deadline deadline, const std::stop_token* stop);
  [[nodiscard]] std::optional<u64> try_acquire(Mode mode, u32 number);
  [[nodiscard]] bool is_reserved_against(u32 number);
  void reserve(u32 number);
  void stop_waiting(u32 number);
  void wake();
};

/// Ends by taking the lock. Give what it `found` to the kind's `adopt` at once.
class LockWait final : public Wait {
 public:
  static constexpr Spinner::Goal goal = Spinner::Goal::lock;

  LockWait(Lock& lock, Lock::Mode mode) : Wait(lock), lock_(lock), mode_(mode) {}
  ~LockWait() override;

  [[nodiscard]] bool glance() override { return (found_ = lock_.try_acquire(mode_, slot())).has_value(); }
  [[nodiscard]] bool poll() override;
  [[nodiscard]] Deadline poll_by() const override;
  void park() override;

  /// The free word that it replaced.
  [[nodiscard]] std::optional<u64> found() const { return found_; }

 private:
  Lock& lock_;
  Lock::Mode mode_;
  std::optional<u64> found_;
};

}  // namespace convene::shm
