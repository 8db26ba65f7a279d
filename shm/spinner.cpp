#include "shm/spinner.hpp"

#include <sched.h>

#include <algorithm>

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

constexpr auto spin_time = 2us;
constexpr u32 spins_per_clock_reading = 16;
constexpr u32 max_spin_rest = 256;
constexpr u32 max_yields = 32;
constexpr auto slow_yield = 500us;
constexpr u32 max_ban_factor = 256;

struct Experience {
  u32 spin_rest = 0;       // How many waits go without spinning after a miss,
  u32 spin_rest_left = 0;  // and how many of those are left.
  u32 ban_factor = 1;
  Deadline yields_banned_until{};
};
thread_local Experience experience;

}  // namespace

Spinner::Spinner(Deadline deadline) : deadline_(deadline), spinning_(experience.spin_rest_left == 0) {
  if (!spinning_) --experience.spin_rest_left;
}

bool Spinner::pause() {
  if (deadline_ == Deadline{}) return false;
  if (!spinning_) return yield();
  relax();
  if (++spins_ % spins_per_clock_reading != 0) return true;
  const Deadline now = Clock::now();
  if (spins_ == spins_per_clock_reading) spin_end_ = now + spin_time;
  if (now < spin_end_) return true;
  spinning_ = false;
  experience.spin_rest = std::min(2 * experience.spin_rest + 1, max_spin_rest);
  experience.spin_rest_left = experience.spin_rest / 4;
  return true;
}

bool Spinner::yield() {
  if (yields_ == 0) yielded_at_ = Clock::now();
  if (++yields_ > max_yields || yielded_at_ < experience.yields_banned_until || yielded_at_ >= deadline_) {
    return false;
  }
  sched_yield();
  const Deadline now = Clock::now();
  if (const auto lost = now - yielded_at_; lost > slow_yield) {
    const bool again = yielded_at_ < experience.yields_banned_until + 10 * lost;
    experience.ban_factor = again ? std::min(experience.ban_factor * 4, max_ban_factor) : 4;
    experience.yields_banned_until = now + std::min<Clock::duration>(lost * experience.ban_factor, 2s);
  }
  yielded_at_ = now;
  return true;
}

void Spinner::succeeded() const {
  if (spinning_) experience.spin_rest = 0;
}

}  // namespace convene::shm
