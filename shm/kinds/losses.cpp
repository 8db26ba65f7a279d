// Counts off the tasks of dead processes and of leases that have run out.

#include "shm/kinds/tasks.hpp"
#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

// The header's `dying`. It means nothing once the slot has moved on.
using DyingSlot = Bits<0, 16>;
using DyingSeat = Bits<16, 40>;

}  // namespace

std::optional<Word> Tasks::lose_if(u32 number, const std::function<bool(Cell)>& is_gone, Recoveries& done) {
  Recovery recovery{};
  const auto plan = [&](const Word&) -> std::optional<Change> {
    const Cell found = cell(number);
    if (!is_gone(found)) return std::nullopt;
    const auto task = found.use == Use::leased ? Recovery::What::lease : Recovery::What::task;
    recovery = {records_failures_ ? task : Recovery::What::permit, holder_of(number)};
    return Change{records_failures_ ? Op::lose : Op::finish, number, {0, -i64{found.count}}};
  };
  const std::optional<Word> word = commit_silently(plan, {});
  if (word) done.push_back(std::move(recovery));
  return word;
}

// Rings once, at the end: ringing every sleeper for each of many losses would take their product.
void Tasks::recover_held(Probe& probe, Search /*search*/, Recoveries& done) {
  RoomQueue(*this).recover(probe);
  const Word before = Word::from(header().word.load());
  settle(before);
  if (counts_of(before.state).running == 0) return;
  const i64 now = now_ns();  // Before any deadline is read, so that a renewal in time is never overruled.
  i64 tasks = expected();
  std::optional<u64> concerned;
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell suspect = cell(number);
    if (!suspect.holds_tasks()) continue;
    tasks += suspect.count;
    const auto is_gone = [&](Cell found) {
      if (found.use == Use::leased) return slot(number).deadline <= now;
      return found.use == Use::running && found.seat == suspect.seat && probe.is_dead(found.seat);
    };
    if (!is_gone(suspect)) continue;
    if (const auto word = lose_if(number, is_gone, done))
      concerned = std::max(concerned.value_or(0), concerned_by(*word));
  }
  if (concerned) announce(*concerned, true);
  if (Word::from(header().word.load()).version == before.version &&
      tasks != counts_of(before.state).running) {
    throw_corrupt("its count and its holders disagree");
  }
}

// Nobody takes over from a Barrier's member, so it is lost at once. A group's task stays counted until its
// seat is gone, since whoever redoes it needs its memory and ports; so does a permit, whose waiters have
// nothing to hear.
void Tasks::note_dying(u32 number, u64 seat, int status, Recoveries& done) {
  const auto is_held = [&](Cell found) { return found.use == Use::running && found.seat == seat; };
  settle();  // Its last change may have ended the task.
  if (!records_failures_ || !is_held(cell(number))) return;
  // A status that we may not see reads as 0.
  if (status != 0) note_child_exit(*this, number, seat, holder_of(number).pid, status);
  if (kind() == Kind::barrier) {
    if (const auto word = lose_if(number, is_held, done)) announce(concerned_by(*word), true);
    return;
  }
  const u64 dying = DyingSeat::put(seat) | DyingSlot::put(number);
  if (header().dying.exchange(dying) != dying) ring_all(*this);
}

u32 Tasks::dying_task() const {
  const u64 dying = header().dying;
  const u32 number = DyingSlot::get32(dying);
  return number != 0 && cell(number).use == Use::running && cell(number).seat == DyingSeat::get(dying)
             ? number
             : 0;
}

Recoveries Tasks::recover_lease(Lease lease) {
  Recoveries done;
  if (lease.slot - 1 >= capacity()) return done;
  const i64 now = now_ns();
  const auto has_run_out = [&](Cell found) {
    return found.use == Use::leased && slot(lease.slot).deadline <= now;
  };
  if (const auto word = lose_if(lease.slot, has_run_out, done)) announce(concerned_by(*word), true);
  return done;
}

}  // namespace convene::shm
