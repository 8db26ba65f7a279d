// How a task begins, and which unit it takes: a new one, an added one, or a member that is expected, is
// vacant or has failed.

#include "shm/kinds/members.hpp"
#include "shm/kinds/tasks.hpp"
#include "shm/segment/life.hpp"

namespace convene::shm {

// Only a Barrier has vacancies that are not found by name. It prefers one that had the joiner's label.
u32 Tasks::unnamed_vacancy(std::string_view label, bool any_label) const {
  u32 other = 0;
  for (u32 number = 1; vacancies() != 0 && number <= capacity(); ++number) {
    if (!cell(number).is_vacancy() || is_named_member(slot(number))) continue;
    if (slot(number).label.load() == label) return number;
    if (any_label) other = number;
  }
  return other;
}

Tasks::Target Tasks::find_target(const NewTask& task, i64 unclaimed) const {
  const MemberSlots named = find_member(*this, task.label);
  const bool barrier = size_means_ == Size::parties;
  if (named.open != 0) return {named.open, !barrier || replaces()};
  if (barrier)
    return {unnamed_vacancy(task.label, unclaimed == 0 && named.held == 0), false, named.held != 0};
  if (task.source == Source::claim && named.failed != 0) return {named.failed, true};
  return {0, false, named.held != 0 && (task.source == Source::claim || replaces())};
}

// A replacement may come before anybody has noticed the death, or that the time for replacing is up.
Tasks::Target Tasks::find_target_past_the_dead(const NewTask& task) {
  if (!replaces() && (task.label.empty() || header().expected.stamp() == 0)) return {};
  const i64 unclaimed = counts_of(snapshot().word.state).unclaimed;
  const Target target = find_target(task, unclaimed);
  if (target.member != 0 && slot(target.member).label.load() == task.label) {
    const Cell found = cell(target.member);
    if (!found.is_vacancy() || Clock::now() < end_of_vacancy(found)) return target;
  } else if (!target.held && (size_means_ != Size::parties || unclaimed > 1)) {
    return target;  // Whoever takes a Barrier's last place looks for the dead, before any phase completes.
  }
  recover(Search::blockers);
  recover_suspects();
  return find_target(task, unclaimed);
}

// A waiter's own slot becomes that of its task, so that a full table does not refuse the first in the queue.
u32 Tasks::slot_for(const NewTask& task, u64 place) {
  const u32 number = place != 0 ? RoomQueue::slot_of(place) : take_slot(task.seat);
  if (place != 0) assign_slot(number, task.seat != 0 ? task.seat : seat());
  if (place == 0 && task.units > 1) set_use(number, Use::idle, static_cast<u32>(task.units));
  return number;
}

void Tasks::give_back_unused(u32 slot) {
  cell(slot).is_waiter() ? assign_slot(slot, seat()) : free_slot(slot);
}

std::optional<Effect> Tasks::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  const bool by_name = find_target_past_the_dead(task).by_name;
  const u32 number = by_name ? take_member_slot(*this, task.label, task.seat != 0 ? task.seat : seat())
                             : slot_for(task, place);
  if (!by_name) slot(number).label.store(task.label);
  if (task.lease) prepare_lease(slot(number), *task.lease);

  Target target;
  Cell replaced;
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    const i64 unclaimed = counts_of(word.state).unclaimed;
    target = find_target(task, unclaimed);
    const bool claims_unit = target.member == 0 && task.source == Source::claim;
    // A task that runs may yet leave its place to this caller. `once` is built on that.
    if ((claims_unit && replaces() && room_in(word) <= 0) || (target.held && dying_slot() != 0))
      return std::nullopt;
    if (claims_unit && unclaimed == 0) {
      // The cells may have moved on since the word was read, and then the refusal would be groundless.
      if (Word::from(header().word.load()).version != word.version) return Change{};
      throw_nothing_to_claim(name(), kind(), task.label, expected_members(*this));
    }
    if ((target.by_name && !by_name) || !has_room(word, place, task.units)) return std::nullopt;
    slot(number).counter = target.member;
    replaced = target.member != 0 ? cell(target.member) : Cell{};
    if (target.member == 0)
      return Change{task.lease ? Op::lease : Op::hold_one, number, {claims_unit ? -1 : 0, 1}};
    if (replaced.is_record()) extend_format(third_format);
    return Change{task.lease ? Op::lease_member : Op::hold_member, number, {0, replaced.is_record() ? 1 : 0}};
  };
  const std::optional<Word> word = commit_first_use(number, plan, before_swap);
  // If the member has come free since the first look, the slot was of the wrong sort.
  if (!word) return target.by_name && !by_name ? Tasks::try_begin(task, before_swap, place) : std::nullopt;
  settle(*word);
  // A lease keeps the object alive, which whoever is deciding on expiry may not have seen.
  if (task.lease && !try_mark_in_use(*this)) check_not_removed();
  Effect effect = effect_of(*word);
  effect.took_over = replaced.has_failed();
  return effect;
}

}  // namespace convene::shm
