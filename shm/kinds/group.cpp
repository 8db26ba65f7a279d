#include "shm/kinds/group.hpp"

#include "shm/base/reports.hpp"

namespace convene::shm {

Blueprint Group::blueprint(std::string_view name, i64 count, std::span<const std::string> members,
                           std::optional<i64> limit) {
  if (count < 0) throw_error(Errc::invalid_argument, name, "the first count is negative; give 0 or more");
  check_members(name, members);
  check_counts(name, 0, std::ssize(members), count, 0);
  if (limit) check_size(name, own_kind, *limit);
  return {.identity = {.kind = own_kind},
          .word = State{{count, 0}}.pack(),
          .size = limit.value_or(0),
          .members = members};
}

// What Tasks asks of a kind

u64 Group::next_state(u64 state, const Change& change) const {
  const State old = State::from(state);
  check_counts(name(), old.unclaimed, old.running, change.added.unclaimed, change.added.running);
  // A waiter that has not yet seen the failed zero before a retry must not miss the next one.
  const bool retries =
      change.added.running > 0 && (change.op == Op::hold_member || change.op == Op::lease_member);
  return State{{old.unclaimed + change.added.unclaimed, old.running + change.added.running},
               retries || (old.waited && old.total() > 0)}
      .pack();
}

void Group::settle_state(const Word& word) {
  const State state = State::from(word.state);
  if (!state.waited) return;
  const FailureSpan uncleared{header().cleared.load(), header().failures.load()};
  if (uncleared.through.stamp > word.version) return;  // We are late: this version was settled long ago.
  // Failures that were retried do not count. If that is all since the clear, go by the last cleared one.
  const u64 last_failure = (uncleared.is_empty() ? uncleared.after : uncleared.through).stamp;
  if (state.total() == 0) {
    header().released.advance_to({last_failure, word.version});
  } else if (last_failure != 0 && ends_task(word.op)) {
    const Pair members = header().expected.load();
    if (members.stamp <= word.version && state.running == static_cast<i64>(members.value)) {
      header().idled.advance_to({last_failure, word.version});
    }
  }
}

u64 Group::concerned_by(const Word& word) const {
  const State state = State::from(word.state);
  if (!state.waited) return is_failure(word.op) ? word.version : 0;  // For waits `until_failure`.
  const bool on_record = header().failures.stamp() != 0;  // Even a cleared one may matter to a waiter.
  const bool idled = on_record && ends_task(word.op) && state.running <= expected();
  return state.total() == 0 || is_failure(word.op) || idled ? word.version : 0;
}

// Counting

i64 Group::add(i64 delta, const BeforeSwap& before_swap) {
  return counts_of(commit(
                       [&](const Word&) {
                         return Change{.added = {delta, 0}};
                       },
                       before_swap)
                       ->state)
      .total();
}

u32 Group::take_counter() {
  if (const u32 number = counter(); number != 0) return number;
  const ForkGuard guard;
  if (counter() == 0) static_cast<void>(kept_.exchange(take_slot()));
  return counter();
}

std::optional<Effect> Group::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  const bool claims = task.source == Source::claim;
  // A claim among members takes the long way for its refusal, which names them.
  if (!task.label.empty() || task.seat != 0 || task.lease || size_ != 0 || (claims && expected() != 0)) {
    return Tasks::try_begin(task, before_swap, place);
  }
  const u32 number = take_counter();
  const auto plan = [&](const Word&) {
    const bool first = cell(number).count == 0;
    if (first) {
      const std::time_t now = std::time(nullptr);
      slot(number).since.store(now, std::memory_order_relaxed);  // For display only.
      counter_since_.store(now, std::memory_order_relaxed);
    }
    return Change{first ? Op::hold_one : Op::hold_more, number, {claims ? -1 : 0, 1}};
  };
  return effect_of(*commit(plan, before_swap));
}

// Failures

bool Group::failed() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const i64 tick = now.tv_sec * 1'000'000'000 + now.tv_nsec;
  if (probed_at_.load() != tick && probed_at_.exchange(tick) != tick) {
    check_file();
    recover_throttled(Urgency::routine);
  }
  check_not_removed();
  return dying_task() != 0 || !snapshot().failures.is_empty();
}

std::optional<TaskFailed> Group::failure() {
  const Pair cleared = header().cleared.load();
  return failed() ? report_unless_retried(cleared, true) : std::nullopt;
}

std::optional<TaskFailed> Group::report_unless_retried(Pair cleared, bool with_unclaimed) {
  TaskFailed failed = report(cleared, with_unclaimed);
  return failed.failure_count() > 0 ? std::optional(std::move(failed)) : std::nullopt;
}

FailureSpan Group::clear(const BeforeSwap& before_swap, std::vector<Failure>* cleared) {
  FailureSpan span;
  const auto plan = [&](const Word&) {
    const FailureSpan now = snapshot().failures;
    if (cleared != nullptr && now != span) *cleared = read_failures(*this, now);
    span = now;
    return Change{Op::clear};
  };
  commit(plan, before_swap);
  if (!span.is_empty()) free_old_records(*this);
  return span;
}

// Waiting

GroupWait::GroupWait(Group& group, const WaitOptions& how, std::optional<Ticket> resumed)
    : Wait(group),
      group_(group),
      ticket_(resumed ? *resumed : begin(group)),
      fail_fast_(how.fail_fast || how.until_failure),
      until_failure_(how.until_failure),
      keep_going_(how.keep_going) {}

Ticket GroupWait::begin(Group& group) {
  group.check_file_lately();
  // In this order, every failure that this ticket counts as cleared is older than its version.
  const Pair cleared = group.snapshot().failures.after;
  return {Word::from(group.header().word.load()).version, cleared};
}

// False if the failures have all been retried meanwhile.
bool GroupWait::fail(bool before_zero) {
  gave_up_ = before_zero;
  report_ = group_.report_unless_retried(ticket_.cleared, before_zero);
  return report_.has_value();
}

TaskFailed GroupWait::report() const {
  return group_.report_unless_retried(ticket_.cleared, gave_up_).value_or(*report_);
}

bool GroupWait::poll() {
  Header& header = group_.header();
  for (give_up_at_ = never;;) {
    const Group::Snapshot now = group_.snapshot();
    const Word& word = now.word;
    if (const Pair zero = header.released.load(); !until_failure_ && zero.stamp > ticket_.version) {
      const Pair earlier = header.good_zero.load();
      if (!is_ours(zero.value) || (earlier.stamp > ticket_.version && !is_ours(earlier.value)) || fail(false))
        return true;
      ticket_.version = zero.stamp;  // The work goes on, so that zero no longer counts.
      continue;
    }
    const Group::State state = Group::State::from(word.state);
    const bool failing = count_failures({ticket_.cleared, now.failures.through}) > 0;
    if (state.total() == 0) {
      if (!failing) return !until_failure_;
      if (fail(false)) return true;
    } else if (fail_fast_ && (failing || group_.dying_task() != 0) && fail(true) && !awaits_cause(state)) {
      return true;
    } else if (!state.waited) {
      const u64 seen = word.pack().value;
      header.word.replace_value(seen, seen | Group::State::Waited::put(1));
    } else {
      if (!failing || keep_going_ || state.running > group_.expected()) return false;
      give_up_at_ = end_of_grace(word);
      if (Clock::now() < give_up_at_) return false;
      if (Word::from(header.word.load()).version == word.version && fail(true)) return true;
    }
  }
}

// If so, it drops the report and says when to poll again.
bool GroupWait::awaits_cause(const Group::State& state) {
  const auto patience = patience_for_cause(report_->failures());
  if (at_deadline_ || patience == patience.zero() || state.running <= group_.expected()) return false;
  report_.reset();
  give_up_at_ = Clock::now() + patience;
  return true;
}

bool GroupWait::poll_a_last_time() {
  at_deadline_ = true;
  return Wait::poll_a_last_time();
}

// While anybody waits, every end of the last running task moves `idled` or `released`. The first waiter to
// see that notes the time in the segment, so that a series of short waits ends when one long wait would.
Deadline GroupWait::end_of_grace(const Word& word) {
  Header& header = group_.header();
  group_.settle(word);
  const u64 since = 1 + std::max(header.idled.stamp(), header.released.stamp());
  if (since > 1 + word.version) return {};  // The word is old, and the time would count for a later round.
  header.quiet.advance_to({static_cast<u64>(now_ns()), since});
  const i64 quiet_at = std::min(static_cast<i64>(header.quiet.value()), now_ns());
  return saturating_sum(quiet_at, std::chrono::nanoseconds(unclaimed_grace).count());
}

}  // namespace convene::shm
