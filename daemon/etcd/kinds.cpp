#include "daemon/etcd/kinds.hpp"

#include <algorithm>
#include <bit>

#include "shm/base/limits.hpp"

namespace convene::daemon::etcd {
namespace {

// More than one transaction can grant.
constexpr std::uint64_t tokens_per_revision = 128;

// A phase completes in the same write that counts its last arrival, and never once the barrier is broken. So
// every later state of the record gives a phase the same outcome.
void complete_if_all_arrived(stored::Group& barrier) {
  if (is_broken(barrier) || barrier.arrived() != count_of(barrier)) return;
  barrier.set_phase(barrier.phase() + 1);
  barrier.set_arrived(0);
}

void free_slot(stored::Group& semaphore, std::int64_t slot) {
  std::string& taken = *semaphore.mutable_slots_taken();
  const auto index = static_cast<std::size_t>(slot / 8);
  if (index < taken.size()) taken[index] = static_cast<char>(taken[index] & ~(1 << slot % 8));
  taken.erase(taken.find_last_not_of('\0') + 1);
}

}  // namespace

Kind kind_of(const stored::Group& group) {
  return group.kind() == 0 ? Kind::wait_group : static_cast<Kind>(group.kind());
}

void require_kind(const stored::Group& group, const std::string& name, Kind kind, std::int64_t size) {
  shm::check_shape(name, {kind_of(group), group.size()}, {kind, size});
}

std::int64_t room_in(const stored::Group& group) {
  const bool limited = group.size() != 0 && kind_of(group) != Kind::barrier;
  return limited ? group.size() - group.running() : shm::max_running;
}

std::uint64_t grant_permit(stored::Group& semaphore, stored::Task& task, std::int64_t revision) {
  std::string& taken = *semaphore.mutable_slots_taken();
  const std::size_t index = std::min(taken.find_first_not_of('\xff'), taken.size());
  if (index == taken.size()) taken.push_back('\0');
  const int bit = std::countr_one(static_cast<unsigned char>(taken[index]));
  taken[index] = static_cast<char>(taken[index] | 1 << bit);
  task.set_slot(static_cast<std::int64_t>(index) * 8 + bit);
  // Tokens follow etcd's revision, so they also grow when the semaphore expires and is made again.
  semaphore.set_last_token(
      std::max(semaphore.last_token() + 1, static_cast<std::uint64_t>(revision) * tokens_per_revision));
  return semaphore.last_token();
}

void end_task(stored::Group& group, const stored::Task& task, std::optional<std::string_view> failure,
              bool lost) {
  if (failure) return fail_task(group, task, std::string(*failure), lost);
  const Kind kind = kind_of(group);
  group.set_running(group.running() - 1);
  if (kind == Kind::semaphore) free_slot(group, task.slot());
  if (kind == Kind::barrier) {
    // There is one party fewer now, so its arrival must not stand in for another's.
    if (has_arrived(group, task)) group.set_arrived(group.arrived() - 1);
    complete_if_all_arrived(group);
  }
  note_use(group);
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
