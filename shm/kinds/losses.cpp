// Counts off the tasks of dead processes and of leases that have run out, and the vacancies that nobody has
// filled in time.

#include <thread>

#include "shm/base/cancellation.hpp"
#include "shm/kinds/members.hpp"
#include "shm/kinds/tasks.hpp"
#include "shm/owner/daemon_log.hpp"
#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

// The header's `dying`. It means nothing once the slot has moved on.
using DyingSlot = Bits<0, 16>;
using DyingSeat = Bits<16, 40>;

constexpr std::chrono::milliseconds first_pause{4};
constexpr std::chrono::milliseconds last_pause{256};

}  // namespace

bool Tasks::leaves_vacancy(const Slot& failed) const {
  return replaces() && (size_means_ == Size::parties || is_named_member(failed));
}

// The change for a slot whose tasks have failed (`op` is `fail`) or are lost (`lose`).
Tasks::Change Tasks::failure_of(u32 number, Op op, u64 state) const {
  const Counts all_end{0, -i64{cell(number).count}};
  if (!records_failure(state)) return {Op::finish, number, all_end};
  return {op, number, leaves_vacancy(slot(number)) ? Counts{} : all_end};
}

std::optional<Word> Tasks::lose_if(u32 number, const std::function<bool(Cell)>& is_gone, Recoveries& done,
                                   std::optional<u64> as_of_state) {
  Recovery recovery{};
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    const Cell found = cell(number);
    if (!is_gone(found)) return std::nullopt;
    const auto task = found.use == Use::leased ? Recovery::What::lease : Recovery::What::task;
    recovery = {records_failures_ ? task : Recovery::What::permit, holder_of(number)};
    return failure_of(number, Op::lose, as_of_state.value_or(word.state));
  };
  const std::optional<Word> word = commit_silently(plan, {});
  if (word) done.push_back(std::move(recovery));
  return word;
}

// A member may fail because another has died, as when their connection breaks. After the break, that death
// would not be recorded.
void Tasks::recover_before_break(bool may_sleep) {
  if (size_means_ != Size::parties || replaces()) return;
  ignoring_errors([&] {  // Its own failure must count even so.
    // If a whole crowd fails at once, each member would probe all. So they take turns, and most wake to find
    // the barrier broken. A stopped member delays them by these pauses at most.
    const NoCancellation no_cancellation;
    for (auto pause = first_pause;; pause *= 2) {
      if (!records_failure(header().word.value())) return;
      if (!may_sleep || capacity() <= crowd_slots || pause > last_pause) {
        recover(Search::blockers);
        break;
      }
      if (recover_throttled(Urgency::last_chance)) break;
      std::this_thread::sleep_for(pause);
    }
    recover_suspects();
  });
}

// Turns the vacancies that are due into failures, and returns the version for `ring_all`. The first of them
// breaks a Barrier, where nobody can then be replaced, so a second pass ends the rest.
u64 Tasks::lapse_vacancies(Deadline now, Recoveries& done) {
  u64 concerned = 0;
  for (const Deadline due : {now, never}) {
    if (due == never && records_failure(snapshot().word.state)) break;
    for (u32 number = 1; vacancies() != 0 && number <= capacity(); ++number) {
      const auto is_due = [&] {
        const Cell found = cell(number);
        return found.is_vacancy() && end_of_vacancy(found) <= due;
      };
      if (!is_due()) continue;
      const auto plan = [&](const Word&) {
        return is_due() ? std::optional(Change{Op::lose, number, {0, -1}}) : std::nullopt;
      };
      Holder who = holder_of(number);
      const std::optional<Word> word = commit_silently(plan, {});
      if (!word) continue;
      concerned = std::max(concerned, concerned_by(*word));
      done.push_back({Recovery::What::vacancy, std::move(who)});
    }
  }
  return concerned;
}

// Rings once, at the end: ringing every sleeper for each of many losses would take their product.
void Tasks::recover_held(Probe& probe, Search /*search*/, Recoveries& done) {
  RoomQueue(*this).recover(probe);
  const Word before = Word::from(header().word.load());
  settle(before);
  if (counts_of(before.state).running == 0) return;
  const i64 now = now_ns();  // Before any deadline is read, so that a renewal in time is never overruled.
  i64 tasks = expected() + vacancies();
  const auto is_gone = [&](u32 number, Cell found, u64 seat) {
    if (found.use == Use::leased) return slot(number).deadline <= now;
    return found.use == Use::running && found.seat == seat && probe.is_dead(seat);
  };
  std::vector<std::pair<u32, u64>> gone;
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell suspect = cell(number);
    if (!suspect.holds_tasks()) continue;
    tasks += suspect.count;
    if (is_gone(number, suspect, suspect.seat)) gone.emplace_back(number, suspect.seat);
  }
  // All who were dead before a Barrier broke have broken it, not only the first.
  const u64 state = Word::State::get(header().word.value());
  std::optional<u64> concerned;
  for (const auto& dead : gone) {
    const auto is_still_gone = [&](Cell found) { return is_gone(dead.first, found, dead.second); };
    if (const auto word = lose_if(dead.first, is_still_gone, done, state))
      concerned = std::max(concerned.value_or(0), concerned_by(*word));
  }
  if (const u64 told = replaces() ? lapse_vacancies(Deadline(Clock::duration(now)), done) : 0; told != 0)
    concerned = std::max(concerned.value_or(0), told);
  if (concerned) announce(*concerned, true);
  if (Word::from(header().word.load()).version == before.version &&
      tasks != counts_of(before.state).running) {
    throw_corrupt("its count and its holders disagree");
  }
}

// A Barrier's member holds nothing but its place, so it is lost at once. A group's task stays counted until
// its seat is gone, since whoever redoes it needs its memory and ports; so does a permit, whose waiters have
// nothing to hear.
bool Tasks::note_dying(u32 number, u64 seat, int status, Recoveries& done) {
  const auto is_held = [&](Cell found) { return found.use == Use::running && found.seat == seat; };
  settle();  // Its last change may have ended the task.
  if (!records_failures_ || !is_held(cell(number))) return false;
  // A status that we may not see reads as 0.
  if (status != 0) note_child_exit(*this, number, seat, holder_of(number).pid, status);
  if (kind() == Kind::barrier) {
    const std::size_t logged = done.size();
    Probe probe(*this);
    const u64 state = header().word.value();
    recover_held(probe, Search::blockers, done);  // Those who are gone already died first.
    if (const auto word = lose_if(number, is_held, done, state)) announce(concerned_by(*word), true);
    log_recoveries(*this, std::span(done).subspan(logged));
    return !replaces();
  }
  const u64 dying = DyingSeat::put(seat) | DyingSlot::put(number);
  if (header().dying.exchange(dying) != dying) ring_all(*this);
  return !leaves_vacancy(slot(number));
}

u32 Tasks::dying_task() const {
  const u32 number = dying_slot();
  return number != 0 && leaves_vacancy(slot(number)) ? 0 : number;
}

u32 Tasks::dying_slot() const {
  const u64 dying = header().dying;
  const u32 number = DyingSlot::get32(dying);
  return number != 0 && cell(number).use == Use::running && cell(number).seat == DyingSeat::get(dying)
             ? number
             : 0;
}

void Tasks::recover_lease(Lease lease) {
  if (lease.slot - 1 >= capacity()) return;
  Recoveries done;
  const i64 now = now_ns();
  const auto has_run_out = [&](Cell found) {
    return found.use == Use::leased && slot(lease.slot).deadline <= now;
  };
  if (const auto word = lose_if(lease.slot, has_run_out, done)) announce(concerned_by(*word), true);
  log_recoveries(*this, done);
}

}  // namespace convene::shm
