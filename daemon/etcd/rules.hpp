#pragma once

// The WaitGroup itself, on a stored record. A change that throws has changed nothing.
//
// A wait notes the group's version when it begins: that is its ticket. The group records the versions at
// which its count was zero, and how many tasks had failed by then. So the latest record alone tells how a
// wait ended.

#include <records.pb.h>

#include <convene/error.hpp>
#include <optional>
#include <string>
#include <vector>

#include "daemon/service/operation.hpp"

namespace convene::daemon::etcd {

/// The most that a report lists.
inline constexpr int max_failures = 64;

using Failures = google::protobuf::RepeatedPtrField<stored::Failure>;

inline std::int64_t count_of(const stored::Group& group) { return group.unclaimed() + group.running(); }

/// The units that have no name and are no vacancy, which are all that `done` and a plain claim can take.
inline std::int64_t anonymous_units(const stored::Group& group) {
  return group.unclaimed() - group.expected() - group.vacant();
}

/// The wall clock, as records hold it.
inline std::int64_t unix_time_ns() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

/// Gives the group a new version, which restarts its linger. Every other change ends with it.
void note_use(stored::Group& group);

/// Adds to the unclaimed units and the running tasks.
void change_counts(stored::Group& group, const std::string& name, std::int64_t unclaimed,
                   std::int64_t running);

/// Counts a failure, and returns whether there was room to list it. Its unit is counted off after this.
bool record_failure(stored::Group& group, stored::Failure failure);

[[nodiscard]] bool has_unlisted_failures(const stored::Group& group);
/// Whether the failure of that named member is on record and listed.
[[nodiscard]] bool lists_member(const stored::Group& group, const std::string& label);

/// Takes back the failure of a member that runs again, listed or not, and lists `successor` in its place.
/// Waits that have not yet heard of a zero with failures go on.
void withdraw_failure(stored::Group& group, const std::string& label,
                      const std::optional<stored::Failure>& successor);

/// Returns those that were on record.
Failures clear_failures(stored::Group& group);

/// The failures numbered `after` + 1 to `through` that the record still holds: at most 64, causes first.
Failures failures_between(const stored::Group& group, std::int64_t after, std::int64_t through);
Failure to_failure(const stored::Failure& failure);
std::vector<Failure> to_failures(const Failures& failures);

/// Begins a wait at the group's present version.
stored::Ticket enter(const stored::Group& group);

enum class Verdict {
  pending,
  /// A failure is on record, and no task runs or awaits a replacement. If that lasts, the wait gives up on
  /// the unclaimed units.
  idle,
  /// A `fail_fast` wait has seen only second-hand failures. It ends in them after `patience_for_cause`.
  awaiting_cause,
  done,
  failed,
};

inline bool is_final(Verdict verdict) { return verdict == Verdict::done || verdict == Verdict::failed; }

/// How much longer a `fail_fast` wait goes on for the cause of the failures that it has seen.
std::chrono::nanoseconds patience_for_cause(const stored::Group& group, const stored::Ticket& ticket);

/// Once it is `done` or `failed`, every later state of the group gives the same verdict, or (after more
/// rounds with failures than the record remembers) `failed`. Only a retry can undo `failed`.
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
