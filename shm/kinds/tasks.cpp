#include "shm/kinds/tasks.hpp"

#include "shm/base/reports.hpp"
#include "shm/kinds/members.hpp"
#include "shm/owner/daemon_log.hpp"
#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

constexpr u64 nobody = Cell::Seat::max;  // The seat that expects an object's first members.

}  // namespace

Tasks::Tasks(File& file, const Identity& identity, Role role, Size size_means)
    : Object(file, identity, role), size_(header().size), size_means_(size_means) {
  if (size_ > max_size) throw_corrupt("its size is out of range");
}

Effect Tasks::effect_of(const Word& word) const {
  return {.version = word.version,
          .slot = word.slot,
          .count = counts_of(word.state).total(),
          .state = word.state,
          .took_member = word.op == u32(Op::hold_member) || word.op == u32(Op::lease_member)};
}

void Tasks::announce(u64 concerned, bool made_room) {
  if (concerned != 0) ring_all(*this, concerned);
  if (made_room && size_ != 0) RoomQueue(*this).ring_first(room());
}

bool Tasks::took_effect(u64 version) {
  settle();
  return header().receipted.stamp() == version;
}

// Expecting

i64 Tasks::expect(std::string_view member, const BeforeSwap& before_swap) {
  check_member(name(), member);
  return expect_with(seat(), member, before_swap);
}

void Tasks::expect_first(std::span<const std::string> members) {
  for (const std::string& member : members) expect_with(nobody, member, {});
}

i64 Tasks::expect_with(u64 seat, std::string_view member, const BeforeSwap& before_swap) {
  const u32 number = take_member_slot(*this, member, seat);
  const auto plan = [&](const Word&) {
    // The first members were checked when the blueprint was made.
    if (seat != nobody && find_member(*this, member).open != 0) throw_duplicate_member(name(), member);
    if (expected() >= max_members) throw_too_many_members(name());
    extend_format(second_format);
    return Change{Op::expect, number, {0, 1}};
  };
  return counts_of(commit_first_use(number, plan, before_swap)->state).total();
}

// Ending

void Tasks::done(u32 number) {
  const bool kept = number == kept_.get();
  commit([&](const Word&) {
    const Op op = !kept ? Op::finish : cell(number).count == 1 ? Op::hold_none : Op::hold_fewer;
    return Change{op, number, {0, -1}};
  });
}

// Before the commit, after which the slot may be another's.
void Tasks::log_failure(u32 number, std::string_view reason) const {
  if (!records_failure(header().word.value())) return;
  log_event(*this, [&] {
    const Holder who = holder_of(number);
    return to_string(Failure{who.pid, who.label, cut(reason, max_reason_bytes), false, who.address});
  });
}

void Tasks::fail(u32 number, std::string_view reason) {
  log_failure(number, reason);
  if (number != kept_.get()) {
    slot(number).reason.store(reason);
    recover_before_break(true);
    commit([&](const Word& word) { return failure_of(number, Op::fail, word.state); });
    return;
  }
  Change change{Op::fail_unrecorded, number, {0, -1}};
  try {
    const u32 record = take_slot();
    slot(record).counter = number;
    slot(record).reason.store(reason);
    change = {Op::fail_counted, record, {0, -1}};
  } catch (const std::exception&) {  // It must count as a failure even so.
  }
  commit([&](const Word&) { return change; });
}

void Tasks::lose(u32 number) {
  log_event(*this, [&] { return to_string(coming_loss(*this, number)); });
  commit([&](const Word& word) { return failure_of(number, Op::lose, word.state); });
}

// The member comes back before the task ends, so that the count is never zero in between.
void Tasks::withdraw(const Effect& begun) {
  if (begun.took_over) return fail(begun.slot, "its replacement could not be started");
  try {
    if (begun.took_member) expect(slot(begun.slot).label.load());
  } catch (const Error& error) {
    return fail(begun.slot, std::string("it never began, and cannot be expected again: ") + error.what());
  }
  done(begun.slot);
}

// Looking

Tasks::Snapshot Tasks::snapshot() {
  for (;;) {
    const Word word = Word::from(header().word.load());
    if (word.op >= u32(Op::fail)) settle(word);
    const Pair cleared = header().cleared.load();
    const Pair failures = header().failures.load();
    if (failures.stamp <= word.version && header().cleared.stamp() == cleared.stamp)
      return {word, {cleared, failures}};
    if (failures.stamp > Word::from(header().word.load()).version)
      throw_corrupt("a failure lies in the future");
  }
}

// A dying task stands in for its record, while there is no other cause to report.
Tasks::Summary Tasks::summary_since(Pair cleared) {
  // Read first, so that it is either still whole here or on record below.
  const u32 dying = dying_task();
  const std::optional<Failure> coming = dying != 0 ? std::optional(coming_loss(*this, dying)) : std::nullopt;
  for (;;) {
    const Snapshot now = snapshot();
    const FailureSpan span{cleared, now.failures.through};
    Summary summary{counts_of(now.word.state), read_failures(*this, span), count_failures(span)};
    std::vector<Failure>& listed = summary.failures;
    // A retry may have taken a record while it was read.
    if (listed.empty() && header().failures.stamp() != span.through.stamp) continue;
    if (coming && (summary.failure_count == 0 || (!listed.empty() && is_second_hand(listed.front())))) {
      listed.insert(listed.begin(), *coming);
      listed.resize(std::min<std::size_t>(listed.size(), max_records));
      ++summary.failure_count;
    }
    return summary;
  }
}

TaskFailed Tasks::report(Pair cleared, bool with_unclaimed) {
  const Snapshot now = snapshot();
  const u64 unclaimed_key = with_unclaimed ? static_cast<u64>(counts_of(now.word.state).unclaimed) + 1 : 0;
  const std::array<u64, 6> key{cleared.stamp, now.failures.through.stamp, header().exits_noted,
                               dying_task(),  header().expected.stamp(),  unclaimed_key};
  if (const ForkGuard guard; last_report_ && last_report_->key == key) return last_report_->report;

  Summary summary = summary_since(cleared);
  std::vector<std::string> missing = with_unclaimed ? expected_members(*this) : std::vector<std::string>();
  const i64 unclaimed = with_unclaimed ? summary.counts.unclaimed + std::ssize(missing) : 0;
  TaskFailed report(name(), std::move(summary.failures), summary.failure_count, unclaimed, std::move(missing),
                    kind());
  const ForkGuard guard;
  last_report_ = {key, report};
  return report;
}

Shape Tasks::shape() const {
  const bool never_had_members = header().first_members == 0 && header().expected.stamp() == 0;
  return {.kind = kind(),
          .size = size(),
          .members = never_had_members ? digest_of({}) : header().first_members,
          .replace_within = replace_within_,
          .first_size = size_};
}

void Tasks::describe(Status& status) {
  Summary summary = summary_since(header().cleared.load());
  status.count = summary.counts.total();
  status.missing = expected_members(*this);
  status.replace_within = replace_within_;
  status.vacancies = read_vacancies(*this);
  for (const Failure& left : status.vacancies) {
    status.missing.push_back(missing_name({.pid = left.pid, .label = left.label, .address = left.address}));
  }
  status.unclaimed =
      summary.counts.unclaimed + std::min(expected() + std::ssize(status.vacancies), summary.counts.running);
  status.failure_count = summary.failure_count;
  status.failures = std::move(summary.failures);
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell before = cell(number);
    if (!before.holds_tasks()) continue;
    Holder who = holder_of(number);
    const Cell after = cell(number);
    if (after.seat != before.seat || !after.holds_tasks() || who.tasks == 0) continue;
    describe_task(number, who, status);
    status.holders.push_back(std::move(who));
  }
}

}  // namespace convene::shm
