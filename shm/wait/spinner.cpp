#include "shm/wait/spinner.hpp"

#include <sched.h>

#include <algorithm>

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

// A hand-off between two running processes takes well under this.
constexpr auto spin_time = 2us;
constexpr u32 spins_per_clock_reading = 16;
constexpr u32 max_spin_rest = 64;
constexpr u32 first_lock_gap = 8;
constexpr u32 max_lock_gap = 128;

// Outlasts the wake-up of an idle core, or two processes that once slept would keep each other sleeping.
constexpr auto awake_time = 50us;
constexpr auto long_wait = 200us;
constexpr u32 min_yields = 2;

// A busy stranger keeps the core for a time slice, a millisecond or more; a fellow waiter, for microseconds.
constexpr auto slow_yield = 500us;
constexpr auto turn_time = 22us;
// A ban lasts this many times what the yield lost, or the last ban, so finding out costs ever less.
constexpr i64 ban_factor = 8;
constexpr Clock::duration time_slice = 4ms;  // A longer loss, as when a crowd starts up, counts as this.
constexpr Clock::duration max_ban = 1s;

struct Experience {
  u32 spin_rest = 0;       // How many waits go without spinning after a miss,
  u32 spin_rest_left = 0;  // and how many of those are left.
  bool waited_long = false;
};
thread_local Experience experience;

// A yield may rightly take one turn of every other waiter. A Barrier knows how many there are. Elsewhere,
// those that have ever slept keep a slot.
bool is_explained(const Segment& segment, Clock::duration yield_time) {
  Clock::duration unexplained = yield_time - slow_yield;
  if (segment.kind() == Kind::barrier) return unexplained <= turn_time * segment.header().size;
  for (u32 slot = 1; unexplained > 0ns && slot <= segment.capacity(); ++slot) {
    const Cell cell = segment.cell(slot);
    if (cell.needs_seat() && cell.use != Use::running) unexplained -= turn_time;
  }
  return unexplained <= 0ns;
}

}  // namespace

Spinner::Spinner(const Segment& segment, Deadline deadline, Goal goal)
    : segment_(segment), deadline_(deadline), goal_(goal), gap_(goal == Goal::lock ? first_lock_gap : 1) {
  if (goal == Goal::event && experience.spin_rest_left > 0) {
    --experience.spin_rest_left;
    phase_ = Phase::yielding;
  }
}

Spinner::~Spinner() {
  if (goal_ != Goal::event) return;
  if (phase_ == Phase::spinning) experience.spin_rest = 0;
  experience.waited_long = phase_ == Phase::sleeping && Clock::now() - began_ > long_wait;
}

bool Spinner::pause() {
  if (deadline_ == Deadline{}) return false;
  if (phase_ == Phase::spinning) {
    spin();
  } else if (!yield()) {
    phase_ = Phase::sleeping;
  }
  return phase_ != Phase::sleeping;
}

void Spinner::spin() {
  for (u32 spin = 0; spin < gap_; ++spin) relax();
  unclocked_spins_ += gap_;
  if (goal_ == Goal::lock) gap_ = std::min(2 * gap_, max_lock_gap);
  if (unclocked_spins_ < spins_per_clock_reading) return;
  unclocked_spins_ = 0;
  now_ = Clock::now();
  if (began_ == Deadline{}) began_ = now_;
  if (now_ - began_ < spin_time) return;
  phase_ = Phase::yielding;
  if (goal_ != Goal::event) return;
  experience.spin_rest_left = experience.spin_rest;
  experience.spin_rest = std::min(2 * experience.spin_rest + 1, max_spin_rest);
}

bool Spinner::yield() {
  if (began_ == Deadline{}) began_ = now_ = Clock::now();
  const bool stays_awake = yields_ < min_yields || (!experience.waited_long && now_ - began_ < awake_time);
  const Deadline banned_until{Clock::duration(segment_.header().yield_ban_end)};
  const bool banned = now_ < banned_until && banned_until - now_ <= 2 * max_ban;
  if (!stays_awake || banned || now_ >= deadline_) return false;
  ++yields_;
  const u64 draws = segment_.header().draws;
  sched_yield();
  const Deadline before = std::exchange(now_, Clock::now());
  if (!is_explained(segment_, now_ - before)) ban_yields(now_ - before, segment_.header().draws != draws);
  return true;
}

// A slow yield soon after a ban means that the strangers are still there, unless newcomers took the time.
void Spinner::ban_yields(Clock::duration lost, bool newcomers) const {
  Header& header = segment_.header();
  const i64 now = now_.time_since_epoch().count();
  const i64 last_end = header.yield_ban_end;
  if (now < last_end && last_end - now <= max_ban.count()) return;
  const i64 last_length = std::clamp<i64>(header.yield_ban_length, 0, max_ban.count());
  const bool again = !newcomers && last_end > now - 4 * lost.count();
  const i64 length = std::min(
      max_ban.count(), ban_factor * std::max(std::min(lost, time_slice).count(), again ? last_length : 0));
  header.yield_ban_length = length;
  header.yield_ban_end = now + length;
}

}  // namespace convene::shm
