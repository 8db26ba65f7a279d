#pragma once

// What each call and chore does to a transaction.

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

// The operation is the caller's own.
Job make_job(const CallPtr& caller, const op::Create& create);
Job make_job(const CallPtr& caller, const op::Add& add);
Job make_job(const CallPtr& caller, const op::ClearFailures& clear);
Job make_job(const CallPtr& caller, const op::Remove& remove);
Job begin_job(const CallPtr& caller, const api::LeaseGrantResponse& lease);
Job finish_job(Store& store, const CallPtr& caller);

/// Deals with a task or timer under `key` if its lease key is gone. Any number of daemons may try at once.
Job reap_job(Store& store, const std::string& key);

/// How every call begins: it counts as a use of the group, and may be a repeat.
class CallReceipt {
 public:
  /// Throws what `is_repeat` throws.
  CallReceipt(TxnBuilder& txn, const Call& call);

  /// The receipt of the first attempt.
  [[nodiscard]] const std::optional<stored::Receipt>& first() const { return first_; }
  /// A receipt for this call and the group as it is now.
  [[nodiscard]] stored::Receipt blank() const;
  /// Does nothing for a call without a request id. `lease` is for one that must outlast `receipt_ttl`.
  void file(const stored::Receipt& receipt, std::optional<i64> lease = {}) const;

 private:
  TxnBuilder& txn_;
  const Call& call_;
  std::string key_;
  std::optional<stored::Receipt> first_;
};

}  // namespace convene::daemon::etcd
