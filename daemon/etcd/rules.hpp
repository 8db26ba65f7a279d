#pragma once

// The WaitGroup itself, on a stored record. A change that throws has changed nothing.
//
// A wait notes the group's version when it begins: that is its ticket. The group records the versions at
// which its count was zero, and how many tasks had failed by then. So the latest record alone tells how a
// wait ended.

#include <records.pb.h>

#include <convene/error.hpp>
#include <string>
#include <vector>

#include "daemon/service/operation.hpp"

namespace convene::daemon::etcd {

using Failures = google::protobuf::RepeatedPtrField<stored::Failure>;

inline std::int64_t count_of(const stored::Group& group) { return group.unclaimed() + group.running(); }

/// Gives the group a new version, which restarts its linger. Every other change ends with it.
void note_use(stored::Group& group);

/// Adds to the unclaimed units and the running tasks.
void change_counts(stored::Group& group, const std::string& name, std::int64_t unclaimed,
                   std::int64_t running);

void fail_task(stored::Group& group, const stored::Task& task, const std::string& reason, bool lost);

/// Returns those that were on record.
Failures clear_failures(stored::Group& group);

/// The failures numbered `after` + 1 to `through` that the record still holds, at most 64.
Failures failures_between(const stored::Group& group, std::int64_t after, std::int64_t through);
std::vector<Failure> to_failures(const Failures& failures);

/// Begins a wait at the group's present version.
stored::Ticket enter(const stored::Group& group);

enum class Verdict {
  pending,
  /// A failure is on record and no task runs. If that lasts, the wait gives up on the unclaimed units.
  idle,
  done,
  failed,
};

/// Once it is `done` or `failed`, every later state of the group gives the same verdict, or (after more
/// rounds with failures than the record remembers) `failed`.
Verdict judge(const stored::Group& group, const stored::Ticket& ticket, op::Wait how);

/// Whether this is the receipt of a Wait that has had no answer.
inline bool is_waiting(const stored::Receipt& receipt) {
  return receipt.has_ticket() && !receipt.released() && receipt.failed_through() == 0;
}

/// Ends the Wait of this receipt. Any verdict but `done` is a failure.
void record_verdict(stored::Receipt& receipt, const stored::Group& group, Verdict verdict);

/// The report of a Wait that failed. `group` is the one that has the name now, or null. If that no longer has
/// the failures, the report names only the first.
TaskFailed report(const stored::Receipt& receipt, const std::string& name, const stored::Group* group);

}  // namespace convene::daemon::etcd
