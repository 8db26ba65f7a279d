// How a change to tasks reaches the side cells. See segment/commit.hpp for why it may happen twice, or late.

#include "shm/kinds/tasks.hpp"

namespace convene::shm {
namespace {

// Sets how many tasks a process's slot counts.
u64 with_tasks(u64 value, u32 tasks) {
  return Cell{Cell::from(value).seat, tasks == 0 ? Use::idle : Use::running, tasks}.pack();
}

u64 one_task(u64 value) { return with_tasks(value, 1); }
u64 one_task_fewer(u64 value) { return with_tasks(value, Cell::from(value).count - 1); }
u64 one_lease(u64 value) { return Cell{Cell::from(value).seat, Use::leased, 1}.pack(); }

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
    case Op::arrive:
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
      if (const Pair last = header().failures.load(); last.stamp < word.version)
        header().cleared.advance_to(last);
      return;
    case Op::expect:
      header().expected.advance(word.version, [](u64 members) { return members + 1; });
      return update([](u64) { return Cell{.use = Use::expected}.pack(); });
    case Op::hold_member:
    case Op::lease_member:
      return settle_member(word);
  }
}

// In the next two, the named slot is settled last. So while its stamp is old, it still holds what the change
// found there.

void Tasks::settle_member(const Word& word) {
  Slot& named = slot(word.slot);
  const u32 member = named.counter;
  if (named.cell.stamp() >= word.version) return;
  header().expected.advance(word.version, [](u64 members) { return members - 1; });
  slot(member).cell.advance_to({Cell{}.pack(), word.version});
  named.cell.advance(word.version, word.op == u32(Op::hold_member) ? one_task : one_lease);
}

void Tasks::settle_failure(const Word& word) {
  const auto op = static_cast<Op>(word.op);
  Header& cells = header();
  Slot& named = slot(word.slot);
  const u32 counter = named.counter;
  const Pair seen = named.cell.load();
  if (seen.stamp >= word.version) return;
  const Cell found = Cell::from(seen.value);
  const u32 tasks = op == Op::lose ? found.count : 1;

  // A slow waiter must still learn that its round ended well, once the zero of this one has replaced that
  // zero.
  if (const Pair zero = cells.released.load(); zero.value <= cells.cleared.stamp())
    cells.good_zero.advance_to(zero);
  cells.failures.advance(word.version, [&](u64 totals) {
    return Totals::add(totals, cells.cleared.value(), tasks, op != Op::fail_unrecorded);
  });
  if (op == Op::fail_unrecorded) return named.cell.advance(word.version, one_task_fewer);
  if (op == Op::fail_counted) slot(counter).cell.advance(word.version, one_task_fewer);
  const bool kept = Totals::keeps_last(cells.failures.value(), cells.cleared.value());
  const Cell record{found.seat, op == Op::lose ? Use::lost : Use::failed, tasks};
  named.cell.advance_to({kept ? record.pack() : Cell{}.pack(), word.version});
}

}  // namespace convene::shm
