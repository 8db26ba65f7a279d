#pragma once

#include <optional>

#include "shm/owner/object.hpp"
#include "shm/owner/recovery.hpp"

namespace convene::shm {

/// The lock of a Mutex or Shared: one word that names its holder. Only the holder changes a held word, or a
/// recoverer once the holder is dead. The lock is never handed to a sleeper, who may be stopped.
class Lock {
 public:
  using Dirty =
      Bits<0, 1>;  // What the lock guards may be half written. Outlives a dead holder, with its pid.
  using Pid = Bits<1, 22>;
  using Seat = Bits<24, 40>;  // 0 while the lock is free.
  static constexpr u64 clean = 0;
  static constexpr u64 dirty = Dirty::put(1);

  enum class Mode {
    refuse_dirty,  // Mutex::lock: throws `owner_died`, and is dirty while held.
    repair,        // Mutex::repair: takes it anyway, and is dirty while held.
    keep_dirty,    // Shared: takes it as it is.
  };

  explicit Lock(Object& object) : object_(object), header_(object.header()) {}

  /// Returns the free word that it replaced, or nothing at the deadline.
  [[nodiscard]] std::optional<u64> acquire(Mode mode, Deadline deadline) {
    object_.check_not_removed();
    u64 expected = clean;
    if (header_.reservation.load() == 0 &&
        header_.lock.compare_exchange_strong(expected, held(mode, clean))) {
      return clean;
    }
    return acquire_slowly(mode, deadline);
  }

  /// Leaves `word` behind, which names no seat.
  void release(u64 word) {
    // Not sequentially consistent, which would double the cost of an uncontended lock. The load below may
    // then pass this store and miss a waiter that is about to sleep; see `sleep_for_it`.
    header_.lock.store(word, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (header_.wake_wanted.load(std::memory_order_relaxed) != 0) wake();
  }

  /// Locks a Shared, and brings its value to the last commit. Unlocking with `clean` commits, and with
  /// `dirty` makes the next holder go back.
  void acquire_value() {
    const std::size_t size = object_.identity().value_size;
    if (Dirty::get(*acquire(Mode::keep_dirty, never)) != 0) {
      std::memcpy(object_.value(), object_.backup(), size);
    } else {
      std::memcpy(object_.backup(), object_.value(), size);
      // The backup is whole before the mark, and the mark stands before the value is touched. Only a death
      // makes others look, and that drains this thread's stores, so only the compiler must keep the order.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      header_.lock.store(held(Mode::keep_dirty, dirty), std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  }

  [[nodiscard]] bool has_dead_holder(Probe& probe) const { return is_dead(header_.lock, probe); }
  void recover(Probe& probe, Recoveries& done);
  void describe(Status& status) const;

 private:
  [[nodiscard]] u64 held(Mode mode, u64 found) {
    const u64 seat = object_.seat();
    return Seat::put(seat) | Pid::put(static_cast<u64>(object_.pid())) |
           (mode == Mode::keep_dirty ? found & dirty : dirty);
  }
  static bool is_dead(u64 word, Probe& probe) {
    return Seat::get(word) != 0 && probe.is_dead(Seat::get(word));
  }

  [[nodiscard]] std::optional<u64> acquire_slowly(Mode mode, Deadline deadline);
  [[nodiscard]] std::optional<u64> sleep_for_it(Mode mode, Deadline deadline);
  [[nodiscard]] std::optional<u64> try_acquire(Mode mode, u32 slot);
  [[nodiscard]] bool is_reserved_against(u32 slot);
  void reserve(u32 slot);
  void stop_waiting(u32 slot);
  void wake();

  Object& object_;
  Header& header_;
};

}  // namespace convene::shm
