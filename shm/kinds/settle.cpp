// How a change to tasks reaches the side cells. See segment/commit.hpp for why it may happen twice, or late.

#include "shm/kinds/members.hpp"
#include "shm/kinds/tasks.hpp"

namespace convene::shm {
namespace {

// Sets how many tasks a process's slot counts.
u64 with_tasks(u64 value, u32 tasks) {
  return Cell{Cell::from(value).seat, tasks == 0 ? Use::idle : Use::running, tasks}.pack();
}

u64 one_more(u64 count) { return count + 1; }
u64 one_fewer(u64 count) { return count - 1; }
u64 one_task(u64 value) { return with_tasks(value, Cell::from(value).units()); }
u64 one_task_fewer(u64 value) { return with_tasks(value, Cell::from(value).count - 1); }
u64 one_lease(u64 value) {
  return Cell{Cell::from(value).seat, Use::leased, Cell::from(value).units()}.pack();
}

}  // namespace

void Tasks::settle(const Word& word) {
  settle_slot(word);
  if (word.receipted) header().receipted.advance_to({0, word.version});
  settle_state(word);
}

void Tasks::settle_slot(const Word& word) {
  const auto update = [&](auto change) { slot(word.slot).cell.advance(word.version, change); };
  switch (static_cast<Op>(word.op)) {
    case Op::nothing:
      return;
    case Op::arrive:
      if (is_resize(word)) resized().advance_to({word.slot, word.version});
      return;
    case Op::hold_one:
      return update(one_task);
    case Op::hold_none:
      return update([](u64 cell) { return with_tasks(cell, 0); });
    case Op::hold_more:
      return update([](u64 cell) { return with_tasks(cell, Cell::from(cell).count + 1); });
    case Op::hold_fewer:
      return update(one_task_fewer);
    case Op::lease:
      return update(one_lease);
    case Op::finish:
      return update([](u64) { return Cell{}.pack(); });
    case Op::fail:
    case Op::lose:
    case Op::fail_counted:
    case Op::fail_unrecorded:
      return settle_failure(word);
    case Op::clear:
      // If all were retried, `cleared` must stay, or a wait under way would take it for a failure.
      if (const Pair last = header().failures.load();
          last.stamp < word.version && last.value != header().cleared.value())
        header().cleared.advance_to(last);
      return;
    case Op::expect:
      header().expected.advance(word.version, one_more);
      return update([](u64) { return Cell{.use = Use::expected}.pack(); });
    case Op::hold_member:
    case Op::lease_member:
      return settle_member(word);
  }
}

// The next two functions settle the named slot last. So while its stamp is old, it still holds what the
// change found there.

void Tasks::settle_member(const Word& word) {
  Header& cells = header();
  Slot& named = slot(word.slot);
  const u32 member = named.counter;
  if (named.cell.stamp() >= word.version) return;
  // Likewise, the member's slot is freed only after the header is settled.
  if (const Pair seen = slot(member).cell.load(); seen.stamp < word.version) {
    const Cell replaced = Cell::from(seen.value);
    if (replaced.is_vacancy()) {
      cells.vacancies.advance(word.version, one_fewer);
      cells.retaken.advance(word.version, one_more);
    } else if (replaced.is_record()) {
      cells.failures.advance(word.version, [&](u64 totals) {
        return Totals::withdraw(totals, cells.cleared.value(), !holds_second_hand(slot(member)));
      });
    } else {
      cells.expected.advance(word.version, one_fewer);
    }
    slot(member).cell.advance_to({Cell{}.pack(), word.version});
  }
  named.cell.advance(word.version, word.op == u32(Op::hold_member) ? one_task : one_lease);
}

void Tasks::settle_failure(const Word& word) {
  const auto op = static_cast<Op>(word.op);
  Header& cells = header();
  Slot& named = slot(word.slot);
  const u32 counter = named.counter;
  const bool replaceable = leaves_vacancy(named);
  const Pair seen = named.cell.load();
  if (seen.stamp >= word.version) return;
  const Cell found = Cell::from(seen.value);
  const bool lapses = found.is_vacancy();
  const Use use = lapses ? found.use : op == Op::lose ? Use::lost : Use::failed;

  if (op != Op::fail_unrecorded) {
    const auto now = static_cast<u64>(std::chrono::system_clock::now().time_since_epoch().count());
    named.links.advance(word.version, [&](u64 vacated_at) { return lapses ? vacated_at : now; });
  }
  if (replaceable && !lapses) {
    cells.vacancies.advance(word.version, one_more);
    return named.cell.advance_to({new_vacancy(*this, use).pack(), word.version});
  }
  if (lapses) cells.vacancies.advance(word.version, one_fewer);

  // Keep the last successful zero, so that a slow waiter of that round is not told of this failure.
  if (const Pair zero = cells.released.load(); zero.value <= cells.cleared.stamp())
    cells.good_zero.advance_to(zero);
  const u32 tasks = op == Op::lose && !lapses ? found.count : 1;
  const bool uses_up_a_record = op != Op::fail_unrecorded && !holds_second_hand(named);
  cells.failures.advance(word.version, [&](u64 totals) {
    return Totals::add(totals, cells.cleared.value(), tasks, uses_up_a_record);
  });
  if (op == Op::fail_unrecorded) return named.cell.advance(word.version, one_task_fewer);
  if (op == Op::fail_counted) slot(counter).cell.advance(word.version, one_task_fewer);
  named.cell.advance_to(
      {keeps_record(named) ? Cell{found.seat, use, tasks}.pack() : Cell{}.pack(), word.version});
}

// For the failure that was counted last. A retry needs its member's record, and second-hand failures must not
// crowd out their cause.
bool Tasks::keeps_record(const Slot& failed) const {
  const FailureSpan span{header().cleared.load(), header().failures.load()};
  if (is_named_member(failed) && count_failures(span) <= max_members) return true;
  return holds_second_hand(failed) ? count_failures(span) <= max_records
                                   : Totals::keeps_last(span.through.value, span.after.value);
}

}  // namespace convene::shm
