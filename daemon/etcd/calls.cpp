#include "daemon/etcd/calls.hpp"

#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "daemon/process/report.hpp"

namespace convene::daemon::etcd {
namespace {

// A job that is answered from its receipt. Unless the call is a repeat, `change(txn, receipt)` fills that in.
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
  return {caller, keys + (repeatable ? 1 : 0), repeatable, build};
}

// The group of a call that only a WaitGroup takes.
stored::Group& wait_group(TxnBuilder& txn) {
  require_kind(txn.group(), txn.name(), Kind::wait_group);
  return txn.group();
}

// Counts a task off and deletes its record. A barrier remembers who its members were, since they may still
// ask how a phase ended.
void remove_task(TxnBuilder& txn, const Token& token, const stored::Task& task,
                 std::optional<std::string_view> failure, bool lost) {
  stored::Group& group = txn.group();
  end_task(group, task, failure, lost);
  txn.erase(txn.keys().task(token));
  if (kind_of(group) == Kind::barrier) txn.put(txn.keys().former_member(token, group.id()), {});
}

}  // namespace

CallReceipt::CallReceipt(TxnBuilder& txn, const Call& call)
    : txn_(txn),
      call_(call),
      key_(txn.keys().receipt(call.name_is_generated ? "" : call.name, call.request_id)) {
  stored::Group* group = txn.find_group();
  if (group != nullptr) note_use(*group);
  const api::KeyValue* entry = call.request_id.empty() ? nullptr : txn.get(key_);
  if (entry == nullptr) return;
  auto receipt = decode<stored::Receipt>(key_, entry->value());
  const EarlierCall earlier{receipt.fingerprint(), receipt.group(), receipt.outlasts_group(),
                            is_waiting(receipt)};
  if (is_repeat(call, earlier, group != nullptr ? group->id() : 0)) first_ = std::move(receipt);
}

stored::Receipt CallReceipt::blank() const {
  stored::Receipt receipt;
  receipt.set_fingerprint(call_.fingerprint);
  if (const stored::Group* group = txn_.find_group()) receipt.set_group(group->id());
  return receipt;
}

void CallReceipt::file(const stored::Receipt& receipt, std::optional<i64> lease) const {
  if (call_.request_id.empty()) return;
  txn_.put(key_, encode(receipt), lease ? txn_.own_lease(*lease) : txn_.lease_lasting(receipt_ttl));
}

Effect answer_from(const stored::Receipt& receipt, const CallPtr& caller) {
  const Answer answer{.name = receipt.name(),
                      .count = receipt.count(),
                      .lease = Token{receipt.lease(), caller->call.name}.text(),
                      .ttl = std::chrono::seconds(receipt.ttl_s()),
                      .slot = receipt.slot(),
                      .token = receipt.token(),
                      .failures = to_failures(receipt.failures())};
  return [caller, answer](const Snapshot&) { caller->give(answer); };
}

Effect lose_task(TxnBuilder& txn, const Token& token, const stored::Task& task) {
  const bool is_permit = kind_of(txn.group()) == Kind::semaphore;
  remove_task(txn, token, task, is_permit ? std::nullopt : std::optional("its lease ran out"), true);
  const Holder holder{.label = task.label(), .tasks = 1, .address = task.address()};
  return [name = txn.name(), holder, is_permit](const Snapshot&) {
    report_recovery(is_permit ? Recovery::lock : Recovery::lease, name,
                    to_string(holder) + " let its lease run out; " +
                        (is_permit ? "its permit is given back" : "its task is lost"));
  };
}

Job make_job(const CallPtr& caller, const op::Expect& expect) {
  return receipted(caller, 1, [&expect](TxnBuilder& txn, stored::Receipt& receipt) {
    const stored::Group& group = wait_group(txn);
    expect_member(txn, expect.label);
    receipt.set_count(count_of(group));
  });
}

Job make_job(const CallPtr& caller, const op::Add& add) {
  return receipted(caller, 0, [add](TxnBuilder& txn, stored::Receipt& receipt) {
    change_counts(wait_group(txn), txn.name(), add.delta, 0);
    receipt.set_count(count_of(txn.group()));
  });
}

Job make_job(const CallPtr& caller, const op::ClearFailures& /*clear*/) {
  return receipted(caller, 0, [](TxnBuilder& txn, stored::Receipt& receipt) {
    *receipt.mutable_failures() = clear_failures(wait_group(txn));
  });
}

Job make_job(const CallPtr& caller, const op::Remove& /*remove*/) {
  return receipted(caller, Job::alone, [](TxnBuilder& txn, stored::Receipt& receipt) {
    txn.erase_group();
    receipt.set_outlasts_group(true);
  });
}

Job finish_job(Store& store, const CallPtr& caller) {
  const auto& finish = std::get<op::Finish>(caller->call.operation);
  const auto build = [&store, caller, &finish,
                      token = Token::parse(finish.lease)](TxnBuilder& txn) -> Effect {
    const std::string key = txn.keys().task(token);
    const LeasedRecord<stored::Task> task(txn, key);
    if (txn.get(txn.keys().finished(token)) != nullptr) {
      return [caller](const Snapshot&) { caller->give(Answer{}); };
    }
    if (!task.record || !task.alive) {
      const Effect report = task.record ? lose_task(txn, token, *task.record) : Effect();
      return [caller, report](const Snapshot& snapshot) {
        if (report) report(snapshot);
        caller->give(lease_expired(caller->call.name));
      };
    }
    if (finish.drop) require_kind(txn.group(), txn.name(), Kind::barrier);
    remove_task(txn, token, *task.record, finish.failure_on(kind_of(txn.group())), false);
    txn.erase(Keys::lease_key(key));
    txn.put(txn.keys().finished(token), {}, txn.lease_lasting(receipt_ttl));
    return [&store, caller, lease = token.lease](const Snapshot&) {
      caller->give(Answer{});
      store.client.revoke(lease);
    };
  };
  return {caller, 4, true, build};
}

Job reap_task_job(const std::string& key) {
  const auto build = [key](TxnBuilder& txn) -> Effect {
    const LeasedRecord<stored::Task> task(txn, key);
    if (!task.record || task.alive) return {};
    return lose_task(txn, Token::of_task_key(key, txn.name()), *task.record);
  };
  return {.keys = 2, .build = build};
}

}  // namespace convene::daemon::etcd
