#include "daemon/etcd/waits.hpp"

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "shm/base/limits.hpp"

namespace convene::daemon::etcd {
namespace {

// For the receipt of a Wait that failed. `group` may be null.
ThrowWithMissing throw_failed(const stored::Receipt& receipt, const std::string& name,
                              const stored::Group* group) {
  return [name, failed = report(receipt, name, group)](const Missing& missing) {
    throw TaskFailed(name, failed.failures(), failed.failure_count(), failed.unclaimed(),
                     failed.unclaimed() != 0 ? missing.names() : std::vector<std::string>());
  };
}

// A Wait whose ticket is on file and which the daemon has announced.
class GroupWait final : public ObjectWait {
 public:
  GroupWait(ObjectPtr object, const Snapshot& snapshot, const Call& call, stored::Receipt receipt)
      : ObjectWait(place_of_wait(std::get<op::Wait>(call.operation), receipt.group(),
                                 static_cast<std::uint64_t>(receipt.ticket().version()),
                                 static_cast<std::uint64_t>(receipt.ticket().cleared())),
                   std::move(object), snapshot),
        how_(std::get<op::Wait>(call.operation)),
        request_id_(call.request_id),
        receipt_(std::move(receipt)) {
    ++object_->attempts[request_id_];
  }

  ~GroupWait() override {
    if (--object_->attempts[request_id_] == 0) object_->attempts.erase(request_id_);
    submit_exit(*object_, request_id_, std::move(receipt_));
  }

  Progress poll() override {
    if (failure_) return failure_->poll();
    const Verdict verdict = judge(group(), receipt_.ticket(), how_);
    if (!is_final(verdict) && !(verdict == Verdict::awaiting_cause && time_is_up)) {
      throw_if_cut_off();
      if (verdict == Verdict::awaiting_cause) {
        return {.poll_again = object_->store.loop.after(patience_for_cause(group(), receipt_.ticket()))};
      }
      if (verdict == Verdict::pending) return {};
      const Deadline give_up = followed_->idle_since + shm::unclaimed_grace;
      if (object_->store.loop.now() < give_up) return {.poll_again = give_up};
      if (!object_->has_read_since(give_up)) return {};  // The watch may lag behind a task that has begun.
    }
    record_verdict(receipt_, group(), verdict);
    if (receipt_.released()) return {Answer{}};
    failure_ =
        fail_after_reading(object_, group(), throw_failed(receipt_, object_->batcher.name(), &group()));
    return failure_->poll();
  }

  // The daemon's lease keeps the ticket. This takes it back from a late attempt in another daemon, which may
  // have left it to run out.
  void refresh_receipt() override {
    if (request_id_.empty() || !is_time_to_refile()) return;
    const auto build = [&store = object_->store, id = request_id_, receipt = receipt_](TxnBuilder& txn) {
      if (const stored::Group* group = txn.find_group(); group != nullptr && group->id() == receipt.group()) {
        txn.put(txn.keys().receipt(txn.name(), id), encode(receipt), txn.own_lease(store.leases.for_waits()));
      }
      return Effect();
    };
    object_->batcher.submit({.keys = 1, .build = build});
  }

 private:
  const op::Wait how_;
  const std::string request_id_;
  stored::Receipt receipt_;
  std::shared_ptr<PendingWait> failure_;
};

class NameWait final : public EtcdWait {
 public:
  explicit NameWait(ObjectPtr object) : EtcdWait({}, std::move(object)) {
    object_->watch_from(object_->batcher.snapshot().revision);
  }

  Progress poll() override {
    throw_if_outage();
    return object_->batcher.snapshot().changed != 0 ? Progress{Answer{}} : Progress{};
  }
};

// Begins or resumes a Wait.
Effect enter_wait(TxnBuilder& txn, const CallPtr& caller, op::Wait how) {
  const CallReceipt filed(txn, caller->call);
  stored::Receipt receipt = filed.first().value_or(filed.blank());
  if (!filed.first()) {
    require_kind(txn.group(), txn.name(), Kind::wait_group);
    *receipt.mutable_ticket() = enter(txn.group());
  }
  if (is_waiting(receipt)) {
    const Verdict verdict = judge(txn.group(), receipt.ticket(), how);
    if (!is_final(verdict)) {
      filed.file(receipt, caller->object->store.leases.for_waits());
      return begin_waiting<GroupWait>(txn, caller, caller->call, receipt);
    }
    record_verdict(receipt, txn.group(), verdict);
    filed.file(receipt);
  }
  if (receipt.released()) return answer_with(caller, Answer{});
  const stored::Group* group = txn.find_group();
  const bool same_group = group != nullptr && group->id() == receipt.group();
  return fail_with_missing(caller, same_group ? *group : stored::Group(),
                           throw_failed(receipt, txn.name(), group));
}

}  // namespace

ObjectWait::ObjectWait(Place where, ObjectPtr object, const Snapshot& snapshot)
    : EtcdWait(where, std::move(object)), followed_(object_->follow(snapshot)) {
  if (object_->blocked++ == 0) object_->blocked_since = std::time(nullptr);
}

void ObjectWait::throw_if_cut_off() const {
  if (followed_->ended) std::rethrow_exception(followed_->ended);
  throw_if_outage();
}

void submit_exit(OpenObject& object, const std::string& request_id, std::optional<stored::Receipt> receipt) {
  const auto build = [&object, request_id, receipt = std::move(receipt)](TxnBuilder& txn) {
    object.announce_waits(txn);
    const std::string key = txn.keys().receipt(txn.name(), request_id);
    const bool is_last = !request_id.empty() && !object.attempts.contains(request_id);
    const api::KeyValue* entry = is_last ? txn.get(key) : nullptr;
    if (entry != nullptr && entry->lease() == object.store.leases.for_waits()) {
      const bool same_group =
          receipt && decode<stored::Receipt>(key, entry->value()).group() == receipt->group();
      txn.put(key, same_group ? encode(*receipt) : entry->value(), txn.lease_lasting(receipt_ttl));
    }
    if (stored::Group* group = txn.find_group()) note_use(*group);
    return Effect();
  };
  object.batcher.submit({.keys = request_id.empty() ? 0 : 1, .build = build});
}

Job make_job(const CallPtr& caller, const op::Wait& how) {
  const bool repeatable = !caller->call.request_id.empty();
  return {caller, repeatable ? 1 : 0, repeatable,
          [caller, how](TxnBuilder& txn) { return enter_wait(txn, caller, how); }};
}

std::shared_ptr<PendingWait> wait_for_name(ObjectPtr object) {
  return std::make_shared<NameWait>(std::move(object));
}

}  // namespace convene::daemon::etcd
