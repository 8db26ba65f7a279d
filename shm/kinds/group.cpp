#include "shm/kinds/group.hpp"

#include "shm/kinds/failure_records.hpp"
#include "shm/wait/doorbell.hpp"
#include "shm/wait/sleeper.hpp"
#include "shm/wait/spinner.hpp"

namespace convene::shm {
namespace {

// Sets how many tasks a process's slot counts.
u64 with_tasks(u64 value, u32 tasks) {
  return Cell{Cell::from(value).seat, tasks == 0 ? Use::idle : Use::running, tasks}.pack();
}

u64 one_task_fewer(u64 value) { return with_tasks(value, Cell::from(value).count - 1); }

}  // namespace

// Committing and settling

Counts Group::apply(Counts counts, const Change& change) const {
  check_counts(object_.name(), counts.unclaimed, counts.running, change.unclaimed, change.running);
  return {counts.unclaimed + change.unclaimed, counts.running + change.running,
          counts.waited && counts.total() > 0};
}

template <class Plan>
std::optional<Word> Group::commit(Plan&& plan, const Receipt& receipt) {
  object_.check_not_removed();
  const auto next_word = [&](const Word& word) -> std::optional<Word> {
    const std::optional<Change> change = plan();
    if (!change) return std::nullopt;
    const Counts counts = apply(Counts::from(word.state), *change);
    Word next = word.then(change->op, change->slot, counts.pack());
    if (receipt) {
      next.receipted = true;
      receipt({next.version,
               counts.total(),
               {next.slot, next.version},
               {header_.cleared.load(), header_.failures.load()}});
    }
    return next;
  };
  const std::optional<Word> word = shm::commit(
      header_.word, [&](const Word& last) { settle(last); }, next_word);
  if (!word) return word;

  // A counter's change can wait for the next committer. The others free a slot or leave a record.
  if (word->op >= u32(Op::lease)) settle(*word);
  const Counts counts = Counts::from(word->state);
  const bool on_record = header_.failures.stamp() != 0;  // Even a cleared one may matter to a waiter.
  if (counts.waited && (counts.total() == 0 || is_failure(word->op) || (counts.running == 0 && on_record))) {
    ring_all(object_, word->version);
  }
  return word;
}

std::optional<Word> Group::commit_if(const std::function<bool()>& still_right, const Change& change,
                                     const Receipt& receipt) {
  return commit([&] { return still_right() ? std::optional(change) : std::nullopt; }, receipt);
}

void Group::settle(const Word& word) {
  if (word.op != u32(Op::nothing)) settle_slot(word);
  if (word.receipted) header_.receipted.advance_to({0, word.version});
  const Counts counts = Counts::from(word.state);
  if (!counts.waited || counts.running != 0) return;
  const u64 last_failure = header_.failures.stamp();
  if (last_failure > word.version) return;  // We are late: this version was settled long ago.
  if (counts.unclaimed == 0) {
    header_.released.advance_to({last_failure, word.version});
  } else if (last_failure != 0) {
    header_.idled.advance_to({last_failure, word.version});
  }
}

void Group::settle_slot(const Word& word) {
  const auto update = [&](auto change) { object_.slot(word.slot).cell.advance(word.version, change); };
  switch (static_cast<Op>(word.op)) {
    case Op::hold_one:
      return update([](u64 cell) { return with_tasks(cell, 1); });
    case Op::hold_none:
      return update([](u64 cell) { return with_tasks(cell, 0); });
    case Op::hold_more:
      return update([](u64 cell) { return with_tasks(cell, Cell::from(cell).count + 1); });
    case Op::hold_fewer:
      return update(one_task_fewer);
    case Op::lease:
      return update([](u64 cell) { return Cell{Cell::from(cell).seat, Use::leased, 1}.pack(); });
    case Op::finish:
      return update([](u64) { return Cell{}.pack(); });
    case Op::fail:
    case Op::lose:
    case Op::fail_counted:
    case Op::fail_unrecorded:
      return settle_failure(word);
    case Op::clear:
      if (const Pair last = header_.failures.load(); last.stamp < word.version)
        header_.cleared.advance_to(last);
      return;
    default:
      object_.throw_corrupt("its last change is of no known kind");
  }
}

// The named slot is settled last, so while its stamp is old, it still holds what the change found there.
void Group::settle_failure(const Word& word) {
  const auto op = static_cast<Op>(word.op);
  Slot& slot = object_.slot(word.slot);
  const u32 counter = slot.counter;
  const Pair seen = slot.cell.load();
  if (seen.stamp >= word.version) return;
  const Cell cell = Cell::from(seen.value);
  const u32 tasks = op == Op::lose ? cell.count : 1;

  header_.failures.advance(word.version, [&](u64 totals) {
    return Totals::add(totals, header_.cleared.value(), tasks, op != Op::fail_unrecorded);
  });
  if (op == Op::fail_unrecorded) return slot.cell.advance(word.version, one_task_fewer);
  if (op == Op::fail_counted) object_.slot(counter).cell.advance(word.version, one_task_fewer);
  const bool kept = Totals::keeps_last(header_.failures.value(), header_.cleared.value());
  const Cell record{cell.seat, op == Op::lose ? Use::lost : Use::failed, tasks};
  slot.cell.advance_to({kept ? record.pack() : Cell{}.pack(), word.version});
}

bool Group::took_effect(u64 version) {
  settle();
  return header_.receipted.stamp() == version;
}

// Counting

Blueprint Group::blueprint(std::string_view name, i64 count) {
  if (count < 0)
    shm::throw_error(Errc::invalid_argument, name, "the first count is negative; give 0 or more");
  check_counts(name, 0, 0, count, 0);
  return {.identity = {.kind = Kind::wait_group}, .word = Counts{.unclaimed = count}.pack()};
}

i64 Group::add(i64 delta, const Receipt& receipt) {
  return Counts::from(commit([&] { return Change{.unclaimed = delta}; }, receipt)->state).total();
}

u32 Group::counter() {
  if (const u32 slot = object_.counter.get(); slot != 0) return slot;
  const ForkGuard guard;
  if (object_.counter.get() == 0) static_cast<void>(object_.counter.exchange(object_.take_slot()));
  return object_.counter.get();
}

u32 Group::begin(Source source, std::string_view label) {
  if (!label.empty()) return begin_for(object_.seat(), source, label);
  const u32 slot = counter();
  const auto plan = [&] {
    if (object_.cell(slot).count > 0) return beginning(Op::hold_more, slot, source);
    object_.slot(slot).since.store(std::time(nullptr), std::memory_order_relaxed);  // For display only.
    return beginning(Op::hold_one, slot, source);
  };
  commit(plan, {});
  return slot;
}

u32 Group::begin_for(u64 seat, Source source, std::string_view label) {
  const u32 slot = object_.take_slot(seat);
  object_.slot(slot).label.store(label);
  settle(begin_in(slot, beginning(Op::hold_one, slot, source), {}));
  return slot;
}

// Commits the first change of a slot that was just taken, or gives the slot back.
Word Group::begin_in(u32 slot, const Change& change, const Receipt& receipt) {
  try {
    return *commit([&] { return change; }, receipt);
  } catch (...) {
    object_.free_slot(slot);
    throw;
  }
}

void Group::done(u32 slot) {
  const bool shared = slot == object_.counter.get();
  const auto plan = [&] {
    const Op op = !shared ? Op::finish : object_.cell(slot).count == 1 ? Op::hold_none : Op::hold_fewer;
    return Change{op, slot, 0, -1};
  };
  commit(plan, {});
}

void Group::fail(u32 slot, std::string_view reason) {
  Change change{Op::fail, slot, 0, -1};
  if (slot == object_.counter.get()) {
    try {
      change = {Op::fail_counted, object_.take_slot(), 0, -1};
      object_.slot(change.slot).counter = slot;
    } catch (const std::exception&) {
      change.op = Op::fail_unrecorded;  // It must count as a failure even so.
    }
  }
  if (change.op != Op::fail_unrecorded) object_.slot(change.slot).reason.store(reason);
  commit([&] { return change; }, {});
}

// Waiting

// The word, and the last failure as of that word.
Group::Snapshot Group::snapshot() {
  for (;;) {
    const Word word = Word::from(header_.word.load());
    if (is_failure(word.op) || word.op == u32(Op::clear)) settle(word);
    const Pair failures = header_.failures.load();
    if (failures.stamp <= word.version) return {word, failures};
    if (failures.stamp > Word::from(header_.word.load()).version)
      object_.throw_corrupt("a failure lies in the future");
  }
}

Ticket Group::enter() {
  object_.check_not_removed();
  static_cast<void>(snapshot());
  // In this order, every failure that this ticket counts as cleared is older than its version.
  const Pair cleared = header_.cleared.load();
  return {Word::from(header_.word.load()).version, cleared};
}

Group::Verdict Group::judge(const Ticket& ticket, bool fail_fast) {
  const auto counts_for_us = [&](u64 failure) { return failure > ticket.cleared.stamp; };
  for (;;) {
    const auto [word, failures] = snapshot();
    if (const Pair zero = header_.released.load(); zero.stamp > ticket.version) {
      return counts_for_us(zero.value) ? Verdict::failed : Verdict::done;
    }
    const Counts counts = Counts::from(word.state);
    if (counts_for_us(failures.stamp)) {
      const Pair idle = header_.idled.load();
      const bool has_idled = idle.stamp > ticket.version && counts_for_us(idle.value);
      if (fail_fast || counts.running == 0 || has_idled) return Verdict::failed;
    }
    if (counts.total() == 0) return Verdict::done;
    if (counts.waited) return Verdict::pending;
    const u64 seen = word.pack().value;
    header_.word.replace_value(seen, seen | Counts::Waited::put(1));
  }
}

Group::Verdict Group::wait(const Ticket& ticket, const WaitOptions& how, Deadline deadline) {
  Verdict verdict = Verdict::pending;
  const auto decided = [&] { return (verdict = judge(ticket, how.fail_fast)) != Verdict::pending; };
  if (decided()) return verdict;
  Spinner spinner(object_, deadline);
  if (spinner.wait(decided)) return verdict;
  Sleeper sleeper(object_, how.stop);
  object_.set_use(sleeper.slot(), Use::waiting);
  if (sleeper.wait(decided, ticket.version, deadline)) help_ring(object_, ticket.version + 1);
  return verdict;
}

Watcher::Watcher(Object& object) : object_(object), slot_(object.take_slot()) {
  set_waiters(1);
  arm_watcher(object_, slot_);
}

Watcher::~Watcher() {
  try {
    disarm(object_, slot_);
    object_.free_slot(slot_);
  } catch (const Error&) {
    return;  // The segment is damaged, which the next call reports.
  }
}

void Watcher::set_waiters(u32 count) { object_.set_use(slot_, Use::watching, count); }

// Failures

TaskFailed Group::report(const Ticket& ticket) {
  const FailureSpan span{ticket.cleared, snapshot().failures};
  return {object_.name(), read_failures(object_, span), count_failures(span)};
}

bool Group::failed() {
  object_.check_not_removed();
  const u64 last = snapshot().failures.stamp;
  return last > header_.cleared.stamp();
}

FailureSpan Group::clear(const Receipt& receipt, std::vector<Failure>* cleared) {
  FailureSpan span;
  const auto plan = [&] {
    const FailureSpan now{header_.cleared.load(), snapshot().failures};
    if (cleared != nullptr && now != span) *cleared = read_failures(object_, now);
    span = now;
    return Change{Op::clear};
  };
  commit(plan, receipt);
  if (span.after != span.through) free_old_records(object_);
  return span;
}

void Group::describe(Status& status) {
  const Ticket now = enter();
  const auto [word, failures] = snapshot();
  const FailureSpan span{now.cleared, failures};
  status.count = Counts::from(word.state).total();
  status.unclaimed = Counts::from(word.state).unclaimed;
  status.failure_count = count_failures(span);
  status.failures = read_failures(object_, span);
}

// Recovery

void Group::recover(Probe& probe, Recoveries& done) {
  const Word before = Word::from(header_.word.load());
  settle(before);
  if (Counts::from(before.state).running == 0) return;
  const i64 now = now_ns();  // Before any deadline is read, so that a renewal in time is never overruled.
  i64 tasks = 0;
  for (u32 slot = 1; slot <= object_.capacity(); ++slot) {
    const Cell suspect = object_.cell(slot);
    if (!suspect.holds_tasks()) continue;
    tasks += suspect.count;
    const auto is_gone = [&](Cell cell) {
      if (cell.use == Use::leased) return object_.slot(slot).deadline <= now;
      return cell.use == Use::running && cell.seat == suspect.seat && probe.is_dead(cell.seat);
    };
    if (!is_gone(suspect)) continue;
    Recovery recovery{};
    const auto plan = [&]() -> std::optional<Change> {
      const Cell cell = object_.cell(slot);
      if (!is_gone(cell)) return std::nullopt;
      recovery = {cell.use == Use::leased ? Recovery::What::lease : Recovery::What::task,
                  holder_of(object_, slot)};
      return Change{Op::lose, slot, 0, -i64{cell.count}};
    };
    if (commit(plan, {})) done.push_back(recovery);
  }
  if (Word::from(header_.word.load()).version == before.version &&
      tasks != Counts::from(before.state).running) {
    object_.throw_corrupt("its count and its holders disagree");
  }
}

}  // namespace convene::shm
