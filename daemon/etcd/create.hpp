#pragma once

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

/// Makes the object of an `op::Create`.
///
/// A long list of members does not fit one transaction. Their keys are written first, under the new object's
/// id, and the last transaction makes the object, so it appears whole or not at all. If the daemon dies on
/// the way, a record under `Keys::staging` loses its lease key, and any daemon deletes the names.
Job create_job(TxnBatcher& batcher, const CallPtr& caller);

/// Deals with such a record if its lease key is gone.
Job reap_staging_job(const std::string& key);

}  // namespace convene::daemon::etcd
