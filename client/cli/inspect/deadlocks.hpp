#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "client/cli/inspect/processes.hpp"
#include "client/local/users.hpp"

namespace convene::cli {

/// One wait in a circle of waits for locks or permits.
struct CircularWait {
  std::string name;  ///< Of the lock.
  pid_t waiter = 0;
  pid_t held_up = 0;  ///< Whose lock in the circle this wait keeps held: the waiter's or its supervisor's.
  pid_t holder = 0;   ///< One holder of this lock. It is `held_up` if that is one.

  bool operator<(const CircularWait& other) const {
    return std::tie(name, waiter, holder) < std::tie(other.name, other.waiter, other.holder);
  }
};

/// Whether it is a lock or a semaphore that somebody waits for, with no room left.
bool is_contended(const Status& status);

/// The waits that cannot end, because every holder of the lock waits in the same way, without those that
/// merely queue behind them. Processes count as a whole, so another thread may still break a circle. Only
/// processes that are `here` count.
std::set<CircularWait> find_circular_waits(const std::vector<Status>& all, const Processes& processes);

/// What a look at the processes adds to the statuses.
struct Survey {
  Processes processes;
  std::vector<CircularWait> circular_waits;  ///< Sorted.
  std::vector<detail::User> users;           ///< Of the one object, for `status`.

  [[nodiscard]] bool is_circular(const Status& status, const Waiter& waiter) const;
};

}  // namespace convene::cli
