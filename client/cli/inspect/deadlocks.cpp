#include "client/cli/inspect/deadlocks.hpp"

#include <algorithm>
#include <map>

namespace convene::cli {
namespace {

struct BlockedWait {
  const Status* lock;
  std::vector<pid_t> blocked;  // The waiter first, then those that it holds up.
};

// How many may hold it at once. 0 for a kind whose waiters do not wait to hold it.
std::int64_t capacity_of(const Status& status) {
  switch (status.kind) {
    case Kind::mutex:
    case Kind::shared:
      return 1;
    case Kind::semaphore:
      return status.size;
    case Kind::wait_group:
    case Kind::cond:
    case Kind::barrier:
      return 0;
  }
  return 0;
}

// Drops the waits that may end, because a holder is not blocked, and those that block no holder. What remains
// when there are no more of either is a circle.
bool drop_waits_outside_circles(std::vector<BlockedWait>& waits) {
  std::set<pid_t> blocked;
  std::map<const Status*, bool> may_be_released;
  for (const BlockedWait& wait : waits) {
    blocked.insert(wait.blocked.begin(), wait.blocked.end());
    may_be_released[wait.lock] = false;
  }
  std::set<pid_t> holders;
  for (auto& [lock, may] : may_be_released) {
    for (const Holder& holder : lock->holders) {
      holders.insert(holder.pid);
      may = may || !blocked.contains(holder.pid);
    }
  }
  return 0 != std::erase_if(waits, [&](const BlockedWait& wait) {
           return may_be_released[wait.lock] ||
                  std::ranges::none_of(wait.blocked, [&](pid_t id) { return holders.contains(id); });
         });
}

}  // namespace

bool Survey::is_circular(const Status& status, const Waiter& waiter) const {
  return std::ranges::any_of(circular_waits, [&](const CircularWait& wait) {
    return wait.waiter == waiter.pid && wait.name == status.name;
  });
}

bool is_contended(const Status& status) {
  const std::int64_t capacity = capacity_of(status);
  return capacity > 0 && !status.waiting.empty() && std::ssize(status.holders) >= capacity;
}

std::set<CircularWait> find_circular_waits(const std::vector<Status>& all, const Processes& processes) {
  std::vector<BlockedWait> waits;
  for (const Status& status : all) {
    if (!is_contended(status)) continue;
    const auto is_here = [&](const auto& who) { return processes.is_here(who.pid, who.fingerprint); };
    if (!std::ranges::all_of(status.holders, is_here)) continue;
    for (const Waiter& waiter : status.waiting) {
      if (!waiter.daemon && is_here(waiter)) waits.push_back({&status, with_supervisors(waiter.pid)});
    }
  }
  while (drop_waits_outside_circles(waits)) continue;

  std::set<CircularWait> found;
  for (const auto& [lock, blocked] : waits) {
    const auto own = std::ranges::find_first_of(lock->holders, blocked, {}, &Holder::pid);
    const bool is_own = own != lock->holders.end();
    found.insert({lock->name, blocked.front(), is_own ? own->pid : lock->holders.front().pid, is_own});
  }
  return found;
}

}  // namespace convene::cli
