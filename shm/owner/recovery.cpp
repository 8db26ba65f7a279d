// The part of recovery that is the same for every kind.

#include "shm/owner/daemon_log.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/owner/object.hpp"

namespace convene::shm {
namespace {

constexpr i64 probe_interval_ns = 30'000'000;
// Pauses between throttled recoveries, in multiples of what the last one cost.
constexpr i64 routine_rest = 50;
constexpr i64 last_chance_rest = 4;
constexpr i64 least_rest_ns = 10'000;  // Less than it takes to kill a process.

}  // namespace

Recoveries Object::recover(Search search) {
  Recoveries done;
  Probe probe(*this);
  recover_held(probe, search, done);
  if (search == Search::everyone) free_dead_slots(probe, done);
  log_recoveries(*this, done);
  return done;
}

void Object::free_dead_slots(Probe& probe, Recoveries& done) {
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell suspect = cell(number);
    if (!suspect.needs_seat() || !probe.is_dead(suspect.seat)) continue;
    settle();  // Its last change may still be in the word.
    const Pair seen = slot(number).cell.load();
    const Cell dead = Cell::from(seen.value);
    if (dead.seat != suspect.seat || (!dead.is_waiter() && dead.use != Use::idle)) continue;
    const Holder who = holder_of(number);
    const u64 armed = slot(number).asleep;
    if (!free_slot(number, seen)) continue;
    dismiss(*this, number, armed);
    if (dead.is_waiter()) done.push_back({Recovery::What::waiter, who});
  }
}

// Among every `stride`th slot.
bool Object::has_dead_seats(u32 stride) {
  Probe probe(*this);
  for (u32 number = 1; number <= capacity(); number += stride) {
    const Cell suspect = cell(number);
    if (suspect.needs_seat() && probe.is_dead(suspect.seat)) return true;
  }
  return false;
}

bool Object::has_dead() {
  Probe probe(*this);
  return has_dead_seats(1) || leases().first_end <= Clock::now() || has_dead_holder(probe);
}

bool Object::recover_throttled(Urgency urgency) {
  i64 last = header().probed_at;
  i64 now = now_ns();
  const i64 cost = std::clamp<i64>(header().probe_cost, 0, probe_interval_ns);
  const i64 rest = urgency == Urgency::routine ? std::max(probe_interval_ns, cost * routine_rest)
                                               : std::max(least_rest_ns, cost * last_chance_rest);
  if ((last <= now && last > now - rest) || !header().probed_at.compare_exchange_strong(last, now))
    return false;

  const i64 began = cpu_time_ns();
  try {
    recover(Search::blockers);
  } catch (const Error& error) {
    // Others may be able to look where this process cannot, so it gives its turn back.
    header().probed_at.compare_exchange_strong(now, last);
    // A process that is out of descriptors or memory for a moment tries again at its next tick.
    if (error.errc() != Errc::limit_reached) throw;
    return false;
  }
  header().probe_cost = cpu_time_ns() - began;
  return true;
}

}  // namespace convene::shm
