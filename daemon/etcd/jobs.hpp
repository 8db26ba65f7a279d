#pragma once

// What the back end can ask of an object's batcher: a job for each operation, and one for each kind of record
// whose lease may run out. An operation that is passed with a `caller` is that caller's own.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

// In calls.cpp.
Job make_job(const CallPtr& caller, const op::Add& add);
Job make_job(const CallPtr& caller, const op::Expect& expect);
Job make_job(const CallPtr& caller, const op::Attach& attach);
Job make_job(const CallPtr& caller, const op::Detach& detach);
Job make_job(const CallPtr& caller, const op::Finish& finish);
Job make_job(const CallPtr& caller, const op::ClearFailures& clear);
Job make_job(const CallPtr& caller, const op::Resize& how);
Job make_job(const CallPtr& caller, const op::Remove& remove);
// In values.cpp.
Job make_job(const CallPtr& caller, const op::Get& get);
Job make_job(const CallPtr& caller, const op::Set& set);
Job make_job(const CallPtr& caller, const op::Signal& signal);
Job make_job(const CallPtr& caller, const op::AwaitSignal& await);
// In create.cpp, waits.cpp and arrive.cpp.
Job make_job(const CallPtr& caller, const op::Create& create);
Job make_job(const CallPtr& caller, const op::Wait& how);
Job make_job(const CallPtr& caller, const op::Arrive& arrival);

/// A Begin needs an etcd lease before it can have a job.
void submit_begin(const ObjectPtr& object, const Call& call, Reply<Answer> reply);

/// For an AwaitSignal that may have joined the line, though etcd's answer never came.
Job leave_line_job(const std::string& request_id);

// Each of these does nothing unless the record under `key` has lost its lease key. Any number of daemons may
// try at once.

/// Records the task as lost.
Job reap_task_job(const std::string& key);
/// Records the failure of the member that nobody replaced.
Job reap_vacancy_job(const std::string& key);
/// Deletes the names of an object whose creation was cut short.
Job reap_staging_job(const std::string& key);
/// Sets the next timer of the linger, or deletes the object.
Job reap_timer_job(const std::string& key);

}  // namespace convene::daemon::etcd
