#include "shm/owner/recovery.hpp"

#include <ctime>

#include "shm/kinds/cond_queue.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/lock.hpp"
#include "shm/wait/doorbell.hpp"

namespace convene::shm {
namespace {

constexpr i64 patrol_interval_ns = 30'000'000;
// Pauses between patrols, in multiples of what the last one cost.
constexpr i64 routine_rest = 50;
constexpr i64 last_chance_rest = 4;

i64 cpu_time_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Frees what is left of the dead once their primitive has dealt with all that others depend on.
void free_dead_slots(Object& object, Probe& probe, Recoveries& done) {
  for (u32 number = 1; number <= object.capacity(); ++number) {
    const Cell suspect = object.cell(number);
    if (!suspect.needs_seat() || !probe.is_dead(suspect.seat)) continue;
    settle(object);  // Its last change may still be in the word.
    const Pair seen = object.slot(number).cell.load();
    const Cell cell = Cell::from(seen.value);
    const bool waited = cell.use == Use::waiting || cell.use == Use::watching;
    if (cell.seat != suspect.seat || (!waited && cell.use != Use::idle)) continue;
    const Holder who = holder_of(object, number);
    const u64 armed = object.slot(number).asleep;
    if (!object.free_slot(number, seen)) continue;
    dismiss(object, number, armed);
    if (waited) done.push_back({Recovery::What::waiter, who});
  }
}

}  // namespace

Recoveries recover(Object& object, Search search) {
  Recoveries done;
  Probe probe(object);
  switch (object.kind()) {
    case Kind::wait_group:
      Group(object).recover(probe, done);
      break;
    case Kind::cond:
      Line(object).recover(probe, search, done);
      break;
    case Kind::mutex:
    case Kind::shared:
      Lock(object).recover(probe, done);
      break;
  }
  if (search == Search::everyone) free_dead_slots(object, probe, done);
  return done;
}

bool has_dead_seats(Object& object, u32 stride) {
  Probe probe(object);
  for (u32 number = 1; number <= object.capacity(); number += stride) {
    const Cell cell = object.cell(number);
    if (cell.needs_seat() && probe.is_dead(cell.seat)) return true;
  }
  return false;
}

bool has_dead(Object& object) {
  if (has_dead_seats(object)) return true;
  if (object.kind() == Kind::wait_group) return Group(object).lease_ends().first <= Clock::now();
  Probe probe(object);
  return Lock(object).has_dead_holder(probe);
}

void settle(Object& object) {
  if (object.kind() == Kind::wait_group) Group(object).settle();
  if (object.kind() == Kind::cond) Line(object).settle();
}

bool patrol(Object& object, Urgency urgency) {
  Header& header = object.header();
  i64 last = header.patrolled_at;
  i64 now = now_ns();
  const i64 cost = std::clamp<i64>(header.patrol_cost, 0, patrol_interval_ns);
  const i64 rest = urgency == Urgency::routine ? std::max(patrol_interval_ns, cost * routine_rest)
                                               : cost * last_chance_rest;
  if ((last <= now && last > now - rest) || !header.patrolled_at.compare_exchange_strong(last, now))
    return false;

  const i64 began = cpu_time_ns();
  try {
    recover(object, Search::blockers);
  } catch (const Error& error) {
    // Others may be able to look where this process cannot, so it gives its turn back.
    header.patrolled_at.compare_exchange_strong(now, last);
    // A process that is out of descriptors or memory for a moment tries again at its next tick.
    if (error.errc() != Errc::limit_reached) throw;
    return false;
  }
  header.patrol_cost = cpu_time_ns() - began;
  return true;
}

Holder holder_of(const Object& object, u32 slot) {
  const Slot& held = object.slot(slot);
  return {.pid = static_cast<pid_t>(Process::Pid::get(held.process)),
          .label = held.label.load(),
          .tasks = object.cell(slot).count,
          .address = held.address.load(),
          .since = std::chrono::sys_seconds(std::chrono::seconds(held.since))};
}

Status describe(Object& object) {
  object.check_file();
  settle(object);
  Status status{.name = object.name(),
                .kind = object.kind(),
                .linger = std::chrono::nanoseconds(object.identity().linger_ns)};
  if (object.kind() == Kind::wait_group) Group(object).describe(status);
  if (object.kind() == Kind::mutex || object.kind() == Kind::shared) Lock(object).describe(status);

  for (u32 number = 1; number <= object.capacity(); ++number) {
    const Pair seen = object.slot(number).cell.load();
    const Cell cell = Cell::from(seen.value);
    const bool waits = cell.use == Use::waiting || cell.use == Use::watching || Line(object).is_in_line(seen);
    if (!waits && !cell.holds_tasks()) continue;
    const Holder who = holder_of(object, number);
    if (waits) {
      status.waiters += cell.use == Use::watching ? cell.count : 1;
      status.waiting.push_back({who.pid, who.since, cell.use == Use::watching});
    } else if (const Cell now = object.cell(number);
               now.seat == cell.seat && now.holds_tasks() && who.tasks > 0) {
      status.holders.push_back(who);
    }
  }
  std::ranges::stable_sort(status.holders, {}, &Holder::since);
  std::ranges::stable_sort(status.waiting, {}, &Waiter::since);
  return status;
}

}  // namespace convene::shm
