#pragma once

// What each call and chore does to a transaction.

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

Job create_job(const ReplyPtr<std::string>& answer, const NewGroup& wanted);
Job add_job(const ReplyPtr<i64>& answer, i64 delta);
Job start_job(const ReplyPtr<Lease>& answer, const NewTask& task, const api::LeaseGrantResponse& lease);
Job finish_job(Store& store, const ReplyPtr<Nothing>& answer, const Token& token, const std::string& error);
Job clear_job(const ReplyPtr<std::vector<Failure>>& answer);
Job remove_job(const ReplyPtr<Nothing>& answer);

/// Deals with a task or timer under `key` if its lease key is gone. Any number of daemons may try at once.
Job reap_job(Store& store, const std::string& key);

/// How every call begins: it counts as a use of the group, and may be a repeat.
class CallReceipt {
 public:
  /// Throws if the request id was used for another call. `shared_ids` is for calls that name no group.
  CallReceipt(TxnBuilder& txn, const Call& call, bool shared_ids = false);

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
