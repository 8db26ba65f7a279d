#include "client/remote/age.hpp"

#include <algorithm>
#include <deque>
#include <mutex>

#include "client/remote/boot_clock.hpp"
#include "client/remote/rules.hpp"
#include "shm/base/client_support.hpp"

namespace convene::remote {
namespace {

struct Leavings {
  static constexpr std::size_t remembered = 64;

  std::mutex mutex;
  std::deque<std::pair<std::string, BootTime>> latest_first;
};

// Never destroyed, since threads may use it while the process exits.
Leavings& leavings() {
  static Leavings& all = *new Leavings;
  return all;
}

}  // namespace

void note_leaving(const std::string& barrier) {
  const std::lock_guard lock(leavings().mutex);
  leavings().latest_first.emplace_front(barrier, BootClock::now());
  if (leavings().latest_first.size() > Leavings::remembered) leavings().latest_first.pop_back();
}

std::chrono::nanoseconds age_for(const std::string& barrier) {
  const std::lock_guard lock(leavings().mutex);
  for (const auto& [name, left_at] : leavings().latest_first) {
    if (name == barrier) return std::max(BootClock::now() - left_at - age_resolution, BootClock::duration());
  }
  return detail::process_age();
}

}  // namespace convene::remote
