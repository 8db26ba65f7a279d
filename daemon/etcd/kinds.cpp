#include "daemon/etcd/kinds.hpp"

#include <algorithm>

#include "daemon/etcd/layout.hpp"
#include "shm/base/limits.hpp"

namespace convene::daemon::etcd {
namespace {

// A phase completes in the same write that counts its last arrival, and never once the barrier is broken. So
// every later state of the record gives a phase the same outcome.
void complete_if_all_arrived(stored::Group& barrier) {
  if (is_broken(barrier) || barrier.arrived() != count_of(barrier)) return;
  barrier.set_phase(barrier.phase() + 1);
  barrier.set_arrived(0);
  barrier.set_phase_replacements(barrier.replacements());
}

void free_slots(stored::Group& semaphore, const stored::Task& permit) {
  std::string& taken = *semaphore.mutable_slots_taken();
  for (const std::int64_t slot : slots_of(permit)) {
    const auto index = static_cast<std::size_t>(slot / 8);
    if (index < taken.size()) taken[index] = static_cast<char>(taken[index] & ~(1 << slot % 8));
  }
  taken.erase(taken.find_last_not_of('\0') + 1);
}

// Takes the lowest free slot that is not below `slot`.
std::int64_t take_slot_from(stored::Group& semaphore, std::int64_t slot) {
  std::string& taken = *semaphore.mutable_slots_taken();
  for (;; ++slot) {
    const auto index = static_cast<std::size_t>(slot / 8);
    if (index == taken.size()) taken.push_back('\0');
    const char before = std::exchange(taken[index], static_cast<char>(taken[index] | 1 << slot % 8));
    if (before != taken[index]) return slot;
  }
}

}  // namespace

Kind kind_of(const stored::Group& group) {
  return group.kind() == 0 ? Kind::wait_group : static_cast<Kind>(group.kind());
}

shm::Shape shape_of(const stored::Group& group) {
  return {.kind = kind_of(group),
          .size = group.size(),
          .value_size = static_cast<std::uint32_t>(group.value().size()),
          .value_alignment = group.value_alignment(),
          .members = group.ever_expected() == 0 ? shm::digest_of({}) : group.members_digest(),
          .replace_within = std::chrono::nanoseconds(group.replace_within_ns()),
          .first_size = group.first_size()};
}

void require_kind(const stored::Group& group, const std::string& name, Kind kind) {
  shm::check_shape(name, shape_of(group), {kind});
}

std::int64_t room_in(const stored::Group& group) {
  const bool limited = group.size() != 0 && kind_of(group) != Kind::barrier;
  return limited ? group.size() - group.running() : shm::max_running;
}

void resize(stored::Group& group, const std::string& name, const op::Resize& how) {
  if (how.kind) require_kind(group, name, *how.kind);
  shm::check_resize(name, shape_of(group), how.size);
  if (how.size == group.size()) return;
  use_format(group, 3);
  if (group.first_size() == 0) group.set_first_size(group.size());
  group.set_size(how.size);
}

std::uint64_t grant_permit(stored::Group& semaphore, stored::Task& task, std::int64_t slots) {
  std::int64_t slot = take_slot_from(semaphore, 0);
  task.set_slot(slot);
  while (task.more_slots_size() < slots - 1) task.add_more_slots(slot = take_slot_from(semaphore, slot));
  semaphore.set_running(semaphore.running() + task.more_slots_size());
  // Tokens follow the wall clock, so they also grow in a new cluster, or one that was restored from a backup.
  semaphore.set_last_token(std::max(semaphore.last_token() + 1, static_cast<std::uint64_t>(unix_time_ns())));
  return semaphore.last_token();
}

void end_task(stored::Group& group, const stored::Task& task) {
  const Kind kind = kind_of(group);
  group.set_running(group.running() - 1 - task.more_slots_size());
  if (kind == Kind::semaphore) free_slots(group, task);
  if (kind == Kind::barrier) {
    // Its arrival must not stand in for another's, or for its replacement's.
    if (has_arrived(group, task)) group.set_arrived(group.arrived() - 1);
    complete_if_all_arrived(group);
  }
  note_use(group);
}

bool is_over(const stored::Group& barrier, const op::Create& create) {
  if (barrier.running() != 0 || barrier.begun() == 0) return false;
  const bool started_later =
      barrier.last_join_ns() != 0 && create.process_age.count() < unix_time_ns() - barrier.last_join_ns();
  return barrier.unclaimed() == barrier.vacant() || !create.exist_ok || started_later;
}

bool arrive(stored::Group& barrier, stored::Task& member) {
  if (is_broken(barrier) || has_arrived(barrier, member)) return false;
  member.set_phases_arrived(barrier.phase() + 1);
  barrier.set_arrived(barrier.arrived() + 1);
  complete_if_all_arrived(barrier);
  note_use(barrier);
  return true;
}

}  // namespace convene::daemon::etcd
