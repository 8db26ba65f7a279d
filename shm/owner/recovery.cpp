// The part of recovery that is the same for every kind.

#include "shm/base/throttle.hpp"
#include "shm/owner/daemon_log.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/owner/object.hpp"

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

constexpr Throttle routine_throttle{.factor = 50, .least = 30ms, .most = 1500ms};
// Its least rest is less than it takes to kill a process.
constexpr Throttle last_chance_throttle{.factor = 4, .least = 10us, .most = 120ms};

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
  const Throttle& throttle = urgency == Urgency::routine ? routine_throttle : last_chance_throttle;
  const i64 rest = throttle.rest_after(Clock::duration(header().probe_cost.load())).count();
  if ((last <= now && last > now - rest) || !header().probed_at.compare_exchange_strong(last, now))
    return false;

  const CpuTimer timer;
  try {
    recover(Search::blockers);
  } catch (const Error& error) {
    // Others may be able to look where this process cannot, so it gives its turn back.
    header().probed_at.compare_exchange_strong(now, last);
    // A process that is out of descriptors or memory for a moment tries again at its next tick.
    if (error.errc() != Errc::limit_reached) throw;
    return false;
  }
  header().probe_cost = timer.elapsed().count();
  return true;
}

}  // namespace convene::shm
