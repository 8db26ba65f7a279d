#pragma once

// What limits, permits and phases add to a stored group. Nothing here talks to etcd.
//
// Every kind is a group of tasks. A permit is a task that has slots and cannot fail. A barrier's member is a
// task that is held for life, and the first failure breaks the barrier.

#include "daemon/etcd/rules.hpp"
#include "shm/base/kinds.hpp"

namespace convene::daemon::etcd {

Kind kind_of(const stored::Group& group);

shm::Shape shape_of(const stored::Group& group);

/// Throws `wrong_kind` unless the group is of that kind.
void require_kind(const stored::Group& group, const std::string& name, Kind kind);

/// How many more tasks may begin.
std::int64_t room_in(const stored::Group& group);

void resize(stored::Group& group, const std::string& name, const op::Resize& how);

/// Gives the task of a new permit, which has been counted once, the lowest free slots. Returns its token.
std::uint64_t grant_permit(stored::Group& semaphore, stored::Task& task, std::int64_t slots);

/// For the task or the receipt of a permit.
template <class Record>
std::vector<std::int64_t> slots_of(const Record& permit) {
  std::vector<std::int64_t> slots{permit.slot()};
  slots.insert(slots.end(), permit.more_slots().begin(), permit.more_slots().end());
  return slots;
}

/// Counts a task off. If it failed, that is on record or a vacancy by now.
void end_task(stored::Group& group, const stored::Task& task);

inline bool is_broken(const stored::Group& barrier) { return barrier.failed() != 0; }
inline bool has_arrived(const stored::Group& barrier, const stored::Task& member) {
  return member.phases_arrived() > barrier.phase();
}

/// Whether a barrier belongs to an earlier run than the caller of `create`.
bool is_over(const stored::Group& barrier, const op::Create& create);

/// Arrives in the phase under way, and completes it if the member was the last. Returns false, and changes
/// nothing, if the member has arrived already or the barrier is broken.
bool arrive(stored::Group& barrier, stored::Task& member);

}  // namespace convene::daemon::etcd
