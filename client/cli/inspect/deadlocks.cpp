#include "client/cli/inspect/deadlocks.hpp"

#include <algorithm>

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
    case Kind::queue:
      return 0;
  }
  return 0;
}

std::set<const Status*> locks_of(const std::vector<BlockedWait>& waits) {
  std::set<const Status*> locks;
  for (const BlockedWait& wait : waits) locks.insert(wait.lock);
  return locks;
}

std::set<pid_t> holders_of(const std::vector<BlockedWait>& waits) {
  std::set<pid_t> holders;
  for (const Status* lock : locks_of(waits)) {
    for (const Holder& holder : lock->holders) holders.insert(holder.pid);
  }
  return holders;
}

// Drops the waits that may end, because a holder is not blocked, and those that block no holder. What remains
// when there are no more of either is a circle.
bool drop_waits_outside_circles(std::vector<BlockedWait>& waits) {
  std::set<pid_t> blocked;
  for (const BlockedWait& wait : waits) blocked.insert(wait.blocked.begin(), wait.blocked.end());
  std::set<const Status*> stuck = locks_of(waits);
  std::erase_if(stuck, [&](const Status* lock) {
    return std::ranges::any_of(lock->holders,
                               [&](const Holder& holder) { return !blocked.contains(holder.pid); });
  });
  const std::set<pid_t> holders = holders_of(waits);
  return 0 != std::erase_if(waits, [&](const BlockedWait& wait) {
           return !stuck.contains(wait.lock) ||
                  std::ranges::none_of(wait.blocked, [&](pid_t pid) { return holders.contains(pid); });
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
  const std::int64_t held = status.kind == Kind::semaphore ? status.count : std::ssize(status.holders);
  return capacity > 0 && !status.waiting.empty() && held >= capacity;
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

  const std::set<pid_t> holders = holders_of(waits);
  std::set<CircularWait> found;
  for (const auto& [lock, blocked] : waits) {
    const pid_t held_up = *std::ranges::find_first_of(blocked, holders);
    const bool is_own = std::ranges::count(lock->holders, held_up, &Holder::pid) > 0;
    found.insert({lock->name, blocked.front(), held_up, is_own ? held_up : lock->holders.front().pid});
  }
  return found;
}

}  // namespace convene::cli
