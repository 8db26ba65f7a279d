// Shared and Cond. A value is part of its object's record. A Cond's line is a key for each waiter, in the
// order of their tickets and under their daemons' leases.

#include "daemon/service/values.hpp"

#include <cstdlib>

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/waits.hpp"

namespace convene::daemon::etcd {
namespace {

// Those that wait for the same digest to go share a line.
class ValueWait final : public ObjectWait {
 public:
  ValueWait(ObjectPtr object, const Snapshot& snapshot, op::Get get)
      : ObjectWait({{snapshot.group.value().id(), get.other_than}}, std::move(object), snapshot), get_(get) {}
  ~ValueWait() override { object_->announce_waits_soon(); }

  Progress poll() override {
    Progress progress{answer_to(get_, group().value())};
    if (!progress.answer) throw_if_cut_off();
    return progress;
  }

 private:
  const op::Get get_;
};

// Waiters are called in the order of their tickets, so one number says who has been.
void signal_first(TxnBuilder& txn) {
  stored::Group& cond = txn.group();
  const std::string line = txn.keys().line(txn.name(), cond.id());
  const api::KeyValue* first = txn.first_under(line);
  if (first == nullptr) return;
  cond.set_called(std::strtoll(first->key().c_str() + line.size(), nullptr, 16));
  txn.erase(first->key());
  note_use(cond);
}

// For a waiter that goes without its signal. One that has come meanwhile is passed on.
void leave_line(TxnBuilder& txn, const stored::Receipt& waiter) {
  const stored::Group* cond = txn.find_group();
  if (cond != nullptr && cond->id() == waiter.group() && cond->called() >= waiter.in_line())
    signal_first(txn);
  txn.erase(txn.keys().in_line(txn.name(), waiter));
}

Job leave_line_job(const stored::Receipt& waiter) {
  const auto build = [waiter](TxnBuilder& txn) {
    leave_line(txn, waiter);
    return Effect();
  };
  return {.keys = 2, .build = build};
}

class SignalWait final : public ObjectWait {
 public:
  SignalWait(ObjectPtr object, const Snapshot& snapshot, std::string request_id, stored::Receipt receipt)
      : ObjectWait({{receipt.group()}, {static_cast<std::uint64_t>(receipt.in_line())}}, std::move(object),
                   snapshot),
        request_id_(std::move(request_id)),
        receipt_(std::move(receipt)) {}

  ~SignalWait() override {
    if (!consumed_) object_->batcher.submit(leave_line_job(receipt_));
    submit_exit(*object_, request_id_, {});
  }

  Progress poll() override {
    consumed_ = group().called() >= receipt_.in_line();
    if (consumed_) return {Answer{}};
    throw_if_cut_off();
    return {};
  }

 private:
  const std::string request_id_;
  const stored::Receipt receipt_;
  bool consumed_ = false;
};

}  // namespace

Job make_job(const CallPtr& caller, const op::Set& set) {
  return receipted(caller, 0, [&set](TxnBuilder& txn, stored::Receipt& receipt) {
    check_value(txn.name(), shape_of(txn.group()), set.value.size(), 0);
    receipt.set_stored(may_replace(set, txn.group().value()));
    if (receipt.stored()) txn.group().set_value(set.value);
  });
}

Job make_job(const CallPtr& caller, const op::Signal& signal) {
  return receipted(caller, Job::alone, [signal](TxnBuilder& txn, stored::Receipt&) {
    stored::Group& cond = txn.group();
    require_kind(cond, txn.name(), Kind::cond);
    if (!signal.all) return signal_first(txn);
    cond.set_called(cond.version());
    txn.erase_under(txn.keys().line(txn.name(), cond.id()));
  });
}

Job make_job(const CallPtr& caller, const op::Get& get) {
  const auto build = [caller, get](TxnBuilder& txn) -> Effect {
    stored::Group& shared = txn.group();
    check_value(txn.name(), shape_of(shared), get.size, get.alignment);
    if (shared.linger_ns() != forever.count()) note_use(shared);  // Otherwise a read needs no write.
    if (std::optional<Answer> answer = answer_to(get, shared.value()))
      return answer_with(caller, std::move(*answer));
    return [caller, get](const Snapshot& snapshot) {
      caller->give(Answer{.wait = std::make_shared<ValueWait>(caller->object, snapshot, get)});
      caller->object->announce_waits_soon();
    };
  };
  return {caller, 0, true, build};
}

Job make_job(const CallPtr& caller, const op::AwaitSignal& /*await*/) {
  const auto build = [caller, &leases = caller->object->store.leases](TxnBuilder& txn) -> Effect {
    const CallReceipt filed(txn, caller->call);
    if (filed.first()) {
      txn.erase(txn.keys().in_line(txn.name(), *filed.first()));  // Its daemon may have died.
      return answer_from(*filed.first(), caller);
    }
    require_kind(txn.group(), txn.name(), Kind::cond);
    stored::Receipt receipt = filed.blank();
    receipt.set_in_line(txn.group().version());
    filed.file(receipt, leases.for_waits());
    txn.put(txn.keys().in_line(txn.name(), receipt), {}, txn.own_lease(leases.for_daemon()));
    return begin_waiting<SignalWait>(txn, caller, caller->call.request_id, receipt);
  };
  return {caller, 2, !caller->call.request_id.empty(), build};
}

Job leave_line_job(const std::string& request_id) {
  const auto build = [request_id](TxnBuilder& txn) {
    const std::string key = txn.keys().receipt(txn.name(), request_id);
    if (const api::KeyValue* entry = txn.get(key))
      leave_line(txn, decode<stored::Receipt>(key, entry->value()));
    return Effect();
  };
  return {.keys = 2, .build = build};
}

}  // namespace convene::daemon::etcd
