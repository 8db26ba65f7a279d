#pragma once

// How an unused object expires. Its linger is cut into stretches, and a lease of etcd's times each.

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

/// Sets the first timer of the group that the transaction makes.
void start_linger(TxnBuilder& txn);

/// If the timer under `key` has run out, sets the next one or deletes the object.
Job reap_timer_job(const std::string& key);

}  // namespace convene::daemon::etcd
