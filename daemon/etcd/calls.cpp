#include "daemon/etcd/calls.hpp"

#include <cstdlib>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "daemon/etcd/places.hpp"

namespace convene::daemon::etcd {
namespace {

// The group of a call that only a WaitGroup takes.
stored::Group& wait_group(TxnBuilder& txn) {
  require_kind(txn.group(), txn.name(), Kind::wait_group);
  return txn.group();
}

stored::Failure failure_of(const stored::Task& task, std::string_view reason, bool lost) {
  stored::Failure failure;
  failure.set_label(task.label());
  failure.set_address(task.address());
  failure.set_named(task.named());
  failure.set_reason(std::string(reason));
  failure.set_lost(lost);
  failure.set_time_ns(unix_time_ns());
  return failure;
}

// Whoever leaves a barrier that is broken has not failed it.
bool can_fail(const stored::Group& group) {
  return kind_of(group) == Kind::wait_group || (kind_of(group) == Kind::barrier && !is_broken(group));
}

// Counts a task off and deletes its record. A barrier remembers who its members were, since they may still
// ask how a phase ended.
void remove_task(TxnBuilder& txn, const Token& token, const stored::Task& task,
                 const std::optional<stored::Failure>& failure) {
  stored::Group& group = txn.group();
  if (failure) vacate_or_fail(txn, token, *failure);
  end_task(group, task);
  txn.erase(txn.keys().task(token));
  index_holder(txn, token, task, false);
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
  return answer_with(caller, Answer{.name = receipt.name(),
                                    .count = receipt.count(),
                                    .lease = Token{receipt.lease(), caller->call.name}.text(),
                                    .ttl = std::chrono::seconds(receipt.ttl_s()),
                                    .slots = slots_of(receipt),
                                    .token = receipt.token(),
                                    .phase = receipt.phase(),
                                    .replacements = receipt.replacements(),
                                    .failures = to_failures(receipt.failures()),
                                    .stored = receipt.stored()});
}

void lose_task(TxnBuilder& txn, const Token& token, const stored::Task& task) {
  const bool is_permit = kind_of(txn.group()) == Kind::semaphore;
  remove_task(
      txn, token, task,
      can_fail(txn.group()) ? std::optional(failure_of(task, "its lease ran out", true)) : std::nullopt);
  const Holder holder{.label = task.label(), .tasks = 1, .address = task.address()};
  txn.reports.emplace_back([name = txn.name(), holder, is_permit] {
    report_recovery(is_permit ? Recovery::lock : Recovery::lease, name,
                    to_string(holder) + " let its lease run out; " +
                        (is_permit ? "its permit is given back" : "its task is lost"));
  });
}

void end_object(TxnBuilder& txn) {
  if (const std::uint64_t token = txn.group().last_token(); token != 0 && token > last_ended_token(txn)) {
    txn.put(txn.keys().last_token(), std::to_string(token));
  }
  txn.erase_group();
}

std::uint64_t last_ended_token(TxnBuilder& txn) {
  const api::KeyValue* entry = txn.get(txn.keys().last_token());
  return entry != nullptr ? std::strtoull(entry->value().c_str(), nullptr, 10) : 0;
}

Job make_job(const CallPtr& caller, const op::Expect& expect) {
  return receipted(caller, 2, [&expect](TxnBuilder& txn, stored::Receipt& receipt) {
    const stored::Group& group = wait_group(txn);
    if (place_of_label(txn, {.label = expect.label})) shm::throw_duplicate_member(txn.name(), expect.label);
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
  return receipted(caller, Job::alone, [](TxnBuilder& txn, stored::Receipt& receipt) {
    *receipt.mutable_failures() = clear_failures(wait_group(txn));
    txn.erase_under(txn.keys().unlisted(txn.name()));
  });
}

Job make_job(const CallPtr& caller, const op::Resize& how) {
  return receipted(caller, 0,
                   [how](TxnBuilder& txn, stored::Receipt&) { resize(txn.group(), txn.name(), how); });
}

Job make_job(const CallPtr& caller, const op::Remove& /*remove*/) {
  return receipted(caller, Job::alone, [](TxnBuilder& txn, stored::Receipt& receipt) {
    end_object(txn);
    receipt.set_outlasts_group(true);
  });
}

Job make_job(const CallPtr& caller, const op::Attach& attach) {
  const auto build = [caller, &attach, token = Token::parse(attach.lease)](TxnBuilder& txn) -> Effect {
    const std::string key = txn.keys().task(token);
    LeasedRecord<stored::Task> task(txn, key);
    if (!task.record || !task.alive) std::rethrow_exception(lease_expired(token.name));
    if (kind_of(txn.group()) == Kind::semaphore) throw_permit_not_attachable(token.name);
    task.record->set_attempt(std::max(task.record->attempt(), attach.attempt));
    txn.put(key, encode(*task.record));
    return answer_with(caller, Answer{});
  };
  return {caller, Job::task_keys, true, build};
}

// The task's etcd lease is left to run out, with no key.
Job make_job(const CallPtr& caller, const op::Detach& detach) {
  const auto build = [caller, &detach, token = Token::parse(detach.lease)](TxnBuilder& txn) -> Effect {
    const std::string key = txn.keys().task(token);
    const LeasedRecord<stored::Task> task(txn, key);
    if (task.record && task.record->attempt() <= detach.attempt && kind_of(txn.group()) != Kind::semaphore) {
      lose_task(txn, token, *task.record);
      txn.erase(Keys::lease_key(key));
    }
    return answer_with(caller, Answer{});
  };
  return {caller, Job::task_keys, true, build};
}

Job make_job(const CallPtr& caller, const op::Finish& finish) {
  const auto build = [caller, &finish, token = Token::parse(finish.lease)](TxnBuilder& txn) -> Effect {
    const std::string key = txn.keys().task(token);
    const LeasedRecord<stored::Task> task(txn, key);
    if (txn.get(txn.keys().finished(token)) != nullptr) return answer_with(caller, Answer{});
    if (task.record && !task.alive) lose_task(txn, token, *task.record);
    if (!task.record || !task.alive) return answer_with(caller, lease_expired(token.name));
    if (finish.drop) require_kind(txn.group(), txn.name(), Kind::barrier);
    const auto reason = can_fail(txn.group()) ? finish.failure_on(kind_of(txn.group())) : std::nullopt;
    const auto failure = reason ? std::optional(failure_of(*task.record, *reason, false)) : std::nullopt;
    remove_task(txn, token, *task.record, failure);
    txn.erase(Keys::lease_key(key));
    txn.put(txn.keys().finished(token), {}, txn.lease_lasting(receipt_ttl));
    return [caller, token, failure](const Snapshot&) {
      caller->give(Answer{});
      caller->object->store.client.revoke(token.lease);
      if (failure) log_failure(token.name, to_failure(*failure));
    };
  };
  return {caller, Job::task_keys, true, build};
}

Job reap_task_job(const std::string& key) {
  const auto build = [key](TxnBuilder& txn) -> Effect {
    const LeasedRecord<stored::Task> task(txn, key);
    if (task.record && !task.alive) lose_task(txn, Token::of_task_key(key, txn.name()), *task.record);
    return {};
  };
  return {.keys = Job::task_keys, .build = build};
}

}  // namespace convene::daemon::etcd
