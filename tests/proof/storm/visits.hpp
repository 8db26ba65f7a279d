#pragma once

// The ledger of a Semaphore or a group with a limit.

#include <array>
#include <atomic>
#include <cstdint>

namespace convene::proof {

inline constexpr std::int64_t storm_limit = 2;

/// One hold of a permit or a task. The times are readings of a shared counter.
struct Visit {
  std::uint32_t asked = 0;
  std::uint32_t entered = 0;
  std::uint32_t left = 0;
  std::int64_t slot = -1;  // The last two are a permit's.
  std::uint64_t token = 0;
};

/// The visits of one round whose holders lived to leave.
class Visits {
 public:
  [[nodiscard]] std::uint32_t now() { return ++clock_; }
  void add(const Visit& visit);

  /// Checks that there were never too many holders, nor two of one slot, and that tokens grew. Returns how
  /// many visits there were.
  [[nodiscard]] std::size_t audit() const;

 private:
  struct Entry {
    Visit visit;
    std::atomic<bool> whole;
  };

  std::atomic<std::uint32_t> clock_;
  std::atomic<std::size_t> count_;
  std::array<Entry, 1024> entries_;  // Further visits go unrecorded.
};

}  // namespace convene::proof
