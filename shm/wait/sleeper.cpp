#include "shm/wait/sleeper.hpp"

#include <algorithm>
#include <thread>

#include "shm/base/interruption.hpp"

namespace convene::shm {
namespace {

constexpr std::chrono::milliseconds quick_tick{60};
constexpr std::chrono::milliseconds slow_tick{1500};
// The sleeper that last looked for the dead is the lookout, and keeps the quick tick. The others slow down in
// a crowd, which together wakes this often.
constexpr std::chrono::microseconds crowd_interval{1500};
// Waking an idle core costs more than a tick does, so a crowd wakes in batches.
constexpr std::chrono::milliseconds crowd_batch{100};

// Looks for the dead and for a deleted file, and returns when this sleeper should do so again.
Deadline tick(Object& object, u32 slot, Deadline now, u32 sleepers) {
  object.check_file();
  std::atomic<u32>& lookout = object.header().lookout;
  if (object.recover_throttled(Urgency::routine) || lookout == 0) lookout = slot;
  if (lookout == slot) object.recover_suspects();
  const Clock::duration rest =
      lookout == slot ? quick_tick
                      : std::clamp<Clock::duration>(crowd_interval * sleepers, quick_tick, slow_tick);
  const Deadline next = now + rest;
  return rest > 2 * crowd_batch ? next - next.time_since_epoch() % crowd_batch : next;
}

// Sleeps once. Returns true instead if the wait turns out to be over after the doorbell is armed.
bool sleep_once(Wait& wait, Deadline until, const std::stop_token& stop, bool first) {
  Object& object = wait.object();
  const Doorbell doorbell(object, wait.slot(), wait.ticket(), first && wait.may_follow());
  if (wait.poll()) return true;
  if (!object.is_removed() && !object.has_alarm() && !stop.stop_requested())
    doorbell.sleep(std::min(until, wait.poll_by()));
  return false;
}

// Nobody can ring a wait that has no slot, so it looks again each time it has lasted twice as long.
bool sleep_and_poll(Wait& wait, Deadline until, Deadline began) {
  const Deadline now = Clock::now();
  std::this_thread::sleep_until(std::min({until, wait.poll_by(), now + (now - began)}));
  return wait.poll();
}

}  // namespace

bool sleep_through(Wait& wait, Deadline deadline, const std::stop_token& stop) {
  Object& object = wait.object();
  Deadline now = Clock::now();
  if (now >= deadline) return wait.poll_a_last_time();
  const Deadline began = now;
  const bool parked = wait.try_park();
  const std::stop_callback on_stop(stop, [&] {
    if (parked) ring(object, wait.slot());
  });
  for (Deadline next_tick = now + quick_tick, next_look = never;;) {
    const Deadline until = std::min({deadline, next_tick, next_look});
    if (parked ? sleep_once(wait, until, stop, now == began) || wait.glance()
               : sleep_and_poll(wait, until, began))
      break;
    if (between_sleeps != nullptr) between_sleeps();
    object.check_not_removed();
    if (stop.stop_requested()) return false;
    now = Clock::now();
    if (now >= deadline) return wait.poll_a_last_time();
    if (const bool alarmed = object.take_alarm(); alarmed || now >= next_look)
      next_look = object.recover_suspects(alarmed).look_again;
    if (now >= next_tick) next_tick = tick(object, wait.slot(), now, object.header().sleepers + 1);
  }
  wait.after_sleep();
  return true;
}

}  // namespace convene::shm
