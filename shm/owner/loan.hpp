#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "shm/owner/fork.hpp"

namespace convene::shm {

/// Lets one task at a time keep its Object in memory without a counted reference, whose two atomic
/// instructions would add half to the cost of a start and a done. If the last reference goes first, the
/// borrower destroys the object. All of this is private to the process.
///
/// The borrower writes `state_` and then reads `orphaned_`, and the last reference does the opposite. So at
/// least one of them sees the other, and they agree on who destroys the object.
class Loan {
 public:
  /// The caller has a reference, and no other thread may call this meanwhile. False while another has the
  /// loan.
  [[nodiscard]] bool try_borrow() {
    if (state_.load(std::memory_order_acquire) >> 2 == this_process()) return false;
    state_.store(tagged(held), std::memory_order_relaxed);
    return true;
  }

  /// Gives the loan back if `swap` succeeds, which must be a full barrier then, and must not block or throw.
  /// After true, the object may be gone. After false, call `give_back`.
  template <class Swap>
  [[nodiscard]] bool try_give_back(Swap swap) {
    state_.store(tagged(returning), std::memory_order_relaxed);
    const bool returned = swap() && !orphaned_.load();
    state_.store(returned ? 0 : tagged(held), std::memory_order_release);
    return returned;
  }

  /// False if the last reference has gone, and the caller must destroy the object under a ForkGuard.
  [[nodiscard]] bool give_back() {
    return try_give_back([&] { return state_.exchange(tagged(returning)) != 0; });
  }

  /// For the last reference, under a ForkGuard. Whether a borrower will destroy the object in its place.
  [[nodiscard]] bool leave_to_borrower() {
    orphaned_ = true;
    u64 state = 0;
    while ((state = state_.load()) == tagged(returning))
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    return state == tagged(held);
  }

 private:
  enum Phase : u64 { held = 1, returning = 2 };

  // A forked child inherits no loan.
  static u64 tagged(Phase phase) { return u64{this_process()} << 2 | phase; }

  std::atomic<u64> state_{0};
  std::atomic<bool> orphaned_{false};
};

}  // namespace convene::shm
