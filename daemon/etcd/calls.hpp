#pragma once

// The steps that the jobs of several operations share.

#include "daemon/etcd/jobs.hpp"

namespace convene::daemon::etcd {

/// Counts off a task whose lease has run out.
void lose_task(TxnBuilder& txn, const Token& token, const stored::Task& task);

/// Sets the first timer of the object that the transaction makes.
void start_linger(TxnBuilder& txn);
/// Erases the object. The job is `alone`.
void end_object(TxnBuilder& txn);
/// No semaphore that has ended gave out a greater token. So tokens grow even if the daemons' clocks differ.
std::uint64_t last_ended_token(TxnBuilder& txn);

/// Gives the caller the answer that a receipt holds.
Effect answer_from(const stored::Receipt& receipt, const CallPtr& caller);

/// A task, vacancy or timer as a transaction finds it. Its record is unset if it is missing or of a group
/// that is gone.
template <class Record>
struct LeasedRecord {
  LeasedRecord(TxnBuilder& txn, const std::string& key) : alive(txn.get(Keys::lease_key(key)) != nullptr) {
    const api::KeyValue* entry = txn.get(key);
    const stored::Group* group = txn.find_group();
    if (entry == nullptr) return;
    record = decode<Record>(key, entry->value());
    if (group != nullptr && group->id() == record->group()) return;
    record.reset();
    txn.erase(key);
  }

  bool alive;
  std::optional<Record> record;
};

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

/// A job that is answered from its receipt. Unless the call is a repeat, `change(txn, receipt)` fills that
/// in.
template <class Change>
Job receipted(const CallPtr& caller, int keys, Change change) {
  const auto build = [caller, change](TxnBuilder& txn) -> Effect {
    const CallReceipt filed(txn, caller->call);
    stored::Receipt receipt = filed.first().value_or(filed.blank());
    if (!filed.first()) {
      change(txn, receipt);
      filed.file(receipt);
    }
    return answer_from(receipt, caller);
  };
  const bool repeatable = !caller->call.request_id.empty();
  return {caller, std::min(keys + (repeatable ? 1 : 0), Job::alone), repeatable, build};
}

}  // namespace convene::daemon::etcd
