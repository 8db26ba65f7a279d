#include "shm/wait/sleeper.hpp"

#include <algorithm>
#include <ctime>

#include "shm/owner/recovery.hpp"

namespace convene::shm {
namespace {

constexpr std::chrono::milliseconds quick_tick{60};
constexpr std::chrono::milliseconds slow_tick{1500};
// The sleeper that patrolled last is the lookout, and keeps the quick tick. The others slow down in a crowd,
// which together wakes this often.
constexpr std::chrono::microseconds crowd_interval{1500};
// Waking an idle core costs more than a tick does, so a crowd wakes in batches.
constexpr std::chrono::milliseconds crowd_beat{100};

}  // namespace

Sleeper::Sleeper(Object& object, const std::stop_token& stop)
    : object_(object), stop_(stop), slot_(object.spare.exchange(0)) {
  if (slot_ == 0) slot_ = object.take_slot();
  // Relaxed: for display only.
  object.slot(slot_).since.store(std::time(nullptr), std::memory_order_relaxed);
  if (stop.stop_possible()) on_stop_.emplace(stop, Ring{this});
}

Sleeper::~Sleeper() {
  on_stop_.reset();
  if (process_ != this_process()) return;  // A predicate or a signal handler forked.
  if (object_.header().lookout == slot_) object_.header().lookout = 0;
  try {
    disarm(object_, slot_);
    if (object_.cell(slot_).use != Use::idle) object_.set_use(slot_, Use::idle);
    if (const u32 surplus = object_.spare.exchange(slot_); surplus != 0) object_.free_slot(surplus);
  } catch (const Error&) {
    return;  // The segment is damaged, which the next call reports.
  }
}

void Sleeper::sleep(Deadline until) {
  object_.check_not_removed();
  if (stop_.stop_requested()) return;
  if (next_tick_ == Deadline{}) next_tick_ = Clock::now() + quick_tick;
  sleep_on(object_, slot_, std::min(until, next_tick_));
  const Deadline now = Clock::now();
  if (now < next_tick_) return;
  const Clock::duration in_crowd = crowd_interval * object_.header().sleepers.load();
  disarm(object_, slot_);
  object_.check_file();
  std::atomic<u32>& lookout = object_.header().lookout;
  if (patrol(object_, Urgency::routine) || lookout == 0) lookout = slot_;
  const auto tick =
      lookout == slot_ ? quick_tick : std::clamp<Clock::duration>(in_crowd, quick_tick, slow_tick);
  next_tick_ = now + tick;
  if (tick > 2 * crowd_beat) next_tick_ -= next_tick_.time_since_epoch() % crowd_beat;
}

bool Sleeper::gives_up(Deadline deadline) {
  object_.check_not_removed();
  if (stop_.stop_requested()) return true;
  if (deadline == never || Clock::now() < deadline) return false;
  object_.check_file();
  patrol(object_, Urgency::last_chance);
  return true;
}

}  // namespace convene::shm
