#include "shm/wait/spinner.hpp"

#include <algorithm>
#include <thread>

#include "shm/owner/seat_index.hpp"
#include "shm/wait/yield_ban.hpp"

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

// A hand-off between two running processes takes well under this.
constexpr auto spin_time = 2us;
constexpr u32 spins_per_clock_reading = 16;
constexpr u32 max_spin_rest = 256;
constexpr u32 first_lock_gap = 8;
constexpr u32 max_lock_gap = 128;

// Outlasts a wake-up on another core, or two processes that once slept would keep each other sleeping.
constexpr auto awake_time = 50us;
constexpr auto long_wait = 200us;
constexpr u32 min_yields = 2;

struct Experience {
  u32 spin_rest = 0;       // How many waits go without spinning after a miss,
  u32 spin_rest_left = 0;  // and how many of those are left.
  bool waited_long = false;
};
thread_local Experience experience;

// While yields are banned, spinning is the only way to stay awake. It pays only if each waiter has a core.
bool must_spin_on(const Header& header, Deadline now) {
  thread_local u32 cores = 0;
  if (!are_yields_banned(header, now)) return false;
  if (cores == 0) cores = std::thread::hardware_concurrency();
  return header.sleepers < cores;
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
  experience.waited_long = false;
  if (phase_ != Phase::sleeping) return;
  if (yields_ == 0 && segment_.capacity() <= crowd_slots) return;  // Spares most sleeps the clock.
  const Deadline now = Clock::now();
  experience.waited_long = yields_ != 0 && now - began_ > long_wait;
  // Record that we ran. Otherwise waiters that have yielded would take us for an unrelated busy process.
  note_turn(segment_.header(), now);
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
  if (goal_ == Goal::event && now_ - began_ < awake_time && must_spin_on(segment_.header(), now_)) return;
  phase_ = Phase::yielding;
  if (goal_ != Goal::event) return;
  experience.spin_rest_left = experience.spin_rest;
  experience.spin_rest = std::min(2 * experience.spin_rest + 1, max_spin_rest);
}

bool Spinner::yield() {
  if (began_ == Deadline{}) began_ = now_ = Clock::now();
  const bool stays_awake = yields_ < min_yields || (!experience.waited_long && now_ - began_ < awake_time);
  if (!stays_awake || now_ >= deadline_ || are_yields_banned(segment_.header(), now_)) return false;
  ++yields_;
  now_ = yield_warily(segment_.header(), now_);
  return true;
}

}  // namespace convene::shm
