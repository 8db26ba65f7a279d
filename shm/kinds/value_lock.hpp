#pragma once

#include <cstring>

#include "shm/kinds/lock.hpp"

namespace convene::shm {

/// A Shared. It is dirty from when the backup is whole until the commit, and the next holder then goes back.
class ValueLock final : public Lock {
 public:
  static constexpr Kind own_kind = Kind::shared;
  static constexpr Mode mode = Mode::keep_dirty;

  static Blueprint blueprint(u32 size, u32 alignment, const void* initial) {
    return {.identity = {.kind = own_kind, .value_size = size, .value_alignment = alignment},
            .value = initial};
  }

  using Lock::Lock;

  /// False at the deadline.
  [[nodiscard]] bool lock(Deadline deadline, const std::stop_token* stop) {
    const u64 found = acquire(mode, deadline, stop);
    if (found == timed_out) return false;
    adopt(found);
    return true;
  }

  /// Brings the value to the last commit, under a lock that has just replaced the word `found`.
  void adopt(u64 found) {
    if (Dirty::get(found) != 0) {
      std::memcpy(value(), backup(), identity().value_size);
      return;
    }
    std::memcpy(backup(), value(), identity().value_size);
    // The backup is whole before the mark, and the mark stands before the value is touched. Only a death
    // makes others look, and that drains this thread's stores, so only the compiler must keep the order.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    header().lock.store(held(mode, dirty), std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  void unlock(bool commit) { release(commit ? clean : dirty); }

  /// For the holder.
  [[nodiscard]] std::string_view bytes() const { return bytes_at(value()); }

  /// Commits new `bytes` of the value's size, and keeps the lock. Only `unlock(true)` may follow.
  void commit(std::string_view bytes) {
    std::memcpy(value(), bytes.data(), identity().value_size);
    header().lock.store(held(mode, clean));
  }

  /// For a watcher: has the next unlock ring, and then gives the last commit unless the lock is held. The
  /// bytes may change while they are read, but only under a lock whose unlock rings.
  [[nodiscard]] std::optional<std::string_view> watch_commits() {
    header().wake_wanted = 1;
    const u64 word = header().lock;
    if (Seat::get(word) != 0) return std::nullopt;
    return bytes_at(Dirty::get(word) != 0 ? backup() : value());
  }

  [[nodiscard]] Shape shape() const override {
    return {own_kind, 0, identity().value_size, identity().value_alignment};
  }

 private:
  [[nodiscard]] std::string_view bytes_at(const std::byte* start) const {
    return {reinterpret_cast<const char*>(start), identity().value_size};
  }
};

}  // namespace convene::shm
