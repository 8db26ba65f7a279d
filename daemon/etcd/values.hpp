#pragma once

// Shared and Cond. A value is part of its object's record. A Cond's line is a key for each waiter, in the
// order of their tickets and under their daemons' leases.

#include "daemon/etcd/open_object.hpp"

namespace convene::daemon::etcd {

Job make_job(const CallPtr& caller, const op::Set& set);
Job make_job(const CallPtr& caller, const op::Signal& signal);
Job get_job(const std::shared_ptr<OpenObject>& object, const CallPtr& caller);
Job await_signal_job(const std::shared_ptr<OpenObject>& object, const CallPtr& caller);

}  // namespace convene::daemon::etcd
