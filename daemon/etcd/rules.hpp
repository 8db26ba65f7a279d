#pragma once

// The WaitGroup itself, on a stored record. A change that throws has changed nothing.

#include <records.pb.h>

#include <convene/error.hpp>
#include <string>
#include <vector>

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

/// The first 64 that are kept of those numbered `after` + 1 to `through`.
Failures failures_between(const stored::Group& group, std::int64_t after, std::int64_t through);
std::vector<Failure> to_failures(const Failures& failures);

/// Begins a wait at the group's present version.
stored::Ticket enter(const stored::Group& group);

enum class Verdict { pending, done, failed };

/// Once it is not `pending`, every later state of the group gives the same verdict, or (after more rounds
/// with failures than the record remembers) `failed`.
Verdict judge(const stored::Group& group, const stored::Ticket& ticket, bool fail_fast);

/// The report for the verdict `failed`.
TaskFailed report(const stored::Group& group, const std::string& name, const stored::Ticket& ticket);

}  // namespace convene::daemon::etcd
