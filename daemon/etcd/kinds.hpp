#pragma once

// What limits, permits and phases add to a stored group. Nothing here talks to etcd.
//
// Every kind is a group of tasks. A permit is a task that has a slot and cannot fail. A barrier's member is a
// task that is held for life, and the first failure breaks the barrier.

#include "daemon/etcd/rules.hpp"
#include "shm/base/kinds.hpp"

namespace convene::daemon::etcd {

Kind kind_of(const stored::Group& group);

/// Throws `wrong_kind` unless the group is of that kind and, if `size` is not 0, of that size.
void require_kind(const stored::Group& group, const std::string& name, Kind kind, std::int64_t size = 0);

/// Marks a record as one that version 0.1 must refuse, since it would misread it.
template <class Record>
void use_format_2(Record& record) {
  record.set_format(2);
}

/// How many more tasks may begin.
std::int64_t room_in(const stored::Group& group);

/// The units that have no name, which are all that `done` and a plain claim can take.
inline std::int64_t anonymous_units(const stored::Group& group) {
  return group.unclaimed() - group.expected();
}

/// Gives the task of a new permit the lowest free slot, and returns its token. `revision` is the one at which
/// the semaphore's key last changed.
std::uint64_t grant_permit(stored::Group& semaphore, stored::Task& task, std::int64_t revision);

/// Counts a task off, and records its `failure` if it has one. A barrier's member without one has dropped
/// out.
void end_task(stored::Group& group, const stored::Task& task, std::optional<std::string_view> failure,
              bool lost);

inline bool is_broken(const stored::Group& barrier) { return barrier.failed() != 0; }
inline bool has_arrived(const stored::Group& barrier, const stored::Task& member) {
  return member.phases_arrived() > barrier.phase();
}

/// Arrives in the phase under way, and completes it if the member was the last. Returns false, and changes
/// nothing, if the member has arrived already or the barrier is broken.
bool arrive(stored::Group& barrier, stored::Task& member);

}  // namespace convene::daemon::etcd
