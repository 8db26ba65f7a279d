#include "shm/kinds/tasks.hpp"

#include "shm/kinds/members.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/segment/life.hpp"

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

// Beginning

i64 Tasks::room_in(const Word& word) const {
  if (size_ == 0 || size_means_ != Size::limit) return max_running;
  return size_ - (counts_of(word.state).running - expected());
}

i64 Tasks::room() {
  const Word word = Word::from(header().word.load());
  if (word.op >= u32(Op::expect)) settle(word);  // Until then, `expected` is off by one.
  return room_in(word);
}

bool Tasks::has_room(const Word& word, u64 place) const {
  if (size_ == 0) return true;
  const i64 room = room_in(word);
  return room > 0 && room > RoomQueue(*this).count_ahead(place);
}

// Commits the first change of a slot that was just taken, or gives the slot back.
template <class Plan>
std::optional<Word> Tasks::commit_first_use(u32 slot, Plan&& plan, const BeforeSwap& before_swap) {
  std::optional<Word> word;
  try {
    word = commit(plan, before_swap);
  } catch (const std::exception&) {
    free_slot(slot);
    throw;
  }
  if (!word) free_slot(slot);
  return word;
}

std::optional<Effect> Tasks::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  const u32 number = take_slot(task.seat);
  slot(number).label.store(task.label);
  if (task.lease) prepare_lease(slot(number), *task.lease);
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    const u32 member = find_member(*this, task.label);
    const bool claims = member == 0 && task.source == Source::claim;
    if (claims && counts_of(word.state).unclaimed == 0) {
      // The cells may have moved on since the word was read, and then the refusal would be groundless.
      if (Word::from(header().word.load()).version != word.version) return Change{};
      throw_nothing_to_claim(name(), kind(), task.label, expected_members(*this));
    }
    if (!has_room(word, place)) return std::nullopt;
    if (member == 0) return Change{task.lease ? Op::lease : Op::hold_one, number, {claims ? -1 : 0, 1}};
    slot(number).counter = member;
    return Change{task.lease ? Op::lease_member : Op::hold_member, number};
  };
  const std::optional<Word> word = commit_first_use(number, plan, before_swap);
  if (!word) return std::nullopt;
  settle(*word);
  // A lease keeps the object alive, which whoever is deciding on expiry may not have seen.
  if (task.lease && !try_mark_in_use(*this)) check_not_removed();
  return effect_of(*word);
}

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
    if (seat != nobody && find_member(*this, member) != 0) throw_duplicate_member(name(), member);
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

void Tasks::fail(u32 number, std::string_view reason) {
  Change change{Op::fail, number, {0, -1}};
  if (number == kept_.get()) {
    try {
      change = {Op::fail_counted, take_slot(), {0, -1}};
      slot(change.slot).counter = number;
    } catch (const std::exception&) {
      change.op = Op::fail_unrecorded;  // It must count as a failure even so.
    }
  }
  if (change.op != Op::fail_unrecorded) slot(change.slot).reason.store(reason);
  commit([&](const Word&) { return change; });
}

void Tasks::lose(u32 number) {
  commit([&](const Word&) { return Change{Op::lose, number, {0, -1}}; });
}

// The member comes back before the task ends, so that the count is never zero in between.
void Tasks::withdraw(const Effect& begun) {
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
    const Pair failures = header().failures.load();
    if (failures.stamp <= word.version) return {word, failures};
    if (failures.stamp > Word::from(header().word.load()).version)
      throw_corrupt("a failure lies in the future");
  }
}

// A dying task stands in for its record, while no other failure is there to report.
Tasks::Summary Tasks::summary_since(Pair cleared) {
  // Read first, so that it is either still whole here or on record below.
  const u32 dying = dying_task();
  std::vector<Failure> listed;
  if (dying != 0) listed.push_back(coming_loss(*this, dying));
  const auto [word, failures] = snapshot();
  const FailureSpan span{cleared, failures};
  if (count_failures(span) > 0) listed = read_failures(*this, span);
  const i64 count = std::max<i64>(count_failures(span), std::ssize(listed));
  return {counts_of(word.state), std::move(listed), count};
}

TaskFailed Tasks::report(Pair cleared, bool with_unclaimed) {
  Summary summary = summary_since(cleared);
  std::vector<std::string> missing = with_unclaimed ? expected_members(*this) : std::vector<std::string>();
  const i64 unclaimed = with_unclaimed ? summary.counts.unclaimed + std::ssize(missing) : 0;
  return {name(), std::move(summary.failures), summary.failure_count, unclaimed, std::move(missing), kind()};
}

void Tasks::describe(Status& status) {
  Summary summary = summary_since(header().cleared.load());
  status.count = summary.counts.total();
  status.unclaimed = summary.counts.unclaimed + std::min(expected(), summary.counts.running);
  status.missing = expected_members(*this);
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
