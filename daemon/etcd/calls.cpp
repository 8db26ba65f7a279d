#include "daemon/etcd/calls.hpp"

#include "daemon/etcd/rules.hpp"
#include "daemon/process/report.hpp"

namespace convene::daemon::etcd {
namespace {

using std::chrono::seconds;

// A job that is answered from its receipt, whether it is the first attempt or not.
template <class Value, class Change, class Read>
Job receipted(const ReplyPtr<Value>& answer, int keys, Change change, Read read) {
  const bool repeatable = !answer->call().request_id.empty();
  return {answer, keys + (repeatable ? 1 : 0), repeatable, [=](TxnBuilder& txn) -> Effect {
            const CallReceipt call_receipt(txn, answer->call());
            stored::Receipt receipt = call_receipt.first().value_or(call_receipt.blank());
            if (!call_receipt.first()) {
              change(txn, receipt);
              call_receipt.file(receipt);
            }
            return [answer, value = read(receipt)](const Snapshot&) { answer->give(value); };
          }};
}

seconds linger_of(const stored::Group& group) {
  return std::chrono::ceil<seconds>(std::chrono::nanoseconds(group.linger_ns()));
}

// A use only raises the version, which the next timer to run out notices. So shorter stretches end a group
// closer to its time, and cost more writes. They also limit what a change of leader, which restarts them,
// adds.
void set_timer(TxnBuilder& txn, seconds unused, bool in_use) {
  const stored::Group& group = txn.group();
  const seconds longest = std::max(seconds(4), linger_of(group) / 8);
  const seconds stretch = std::clamp(linger_of(group) - unused, seconds(1), longest);
  stored::Timer timer;
  timer.set_group(group.id());
  timer.set_version(in_use ? 0 : group.version());
  timer.set_unused_s((unused + stretch).count());
  const std::string key = txn.keys().timer(txn.name());
  txn.put(key, encode(timer));
  txn.put(Keys::lease_key(key), {}, txn.lease_lasting(stretch));
}

// Returns whether the group has expired.
bool on_timer_expired(TxnBuilder& txn, const stored::Timer& timer) {
  const stored::Group& group = txn.group();
  const bool in_use = group.running() > 0 || txn.any_under(txn.keys().waiting(txn.name()));
  const seconds unused(!in_use && timer.version() == group.version() ? timer.unused_s() : 0);
  if (unused.count() > 0 && unused >= linger_of(group)) {
    txn.erase_group();
    return true;
  }
  set_timer(txn, unused, in_use);
  return false;
}

// A task or timer as a transaction finds it. Its record is unset if it is missing or of a group that is gone.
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

Effect lose_task(TxnBuilder& txn, const std::string& key, const stored::Task& task) {
  fail_task(txn.group(), task, "its lease ran out", true);
  txn.erase(key);
  const Holder holder{.label = task.label(), .tasks = 1, .address = task.address()};
  return [name = txn.name(), holder](const Snapshot&) {
    report_recovery(Recovery::lease, name, to_string(holder) + " let its lease run out; its task is lost");
  };
}

}  // namespace

CallReceipt::CallReceipt(TxnBuilder& txn, const Call& call, bool shared_ids)
    : txn_(txn), call_(call), key_(txn.keys().receipt(shared_ids ? "" : call.name, call.request_id)) {
  stored::Group* group = txn.find_group();
  if (group != nullptr) note_use(*group);
  const api::KeyValue* entry = call.request_id.empty() ? nullptr : txn.get(key_);
  if (entry == nullptr) return;
  auto receipt = decode<stored::Receipt>(key_, entry->value());
  // An id need only be unique per group, so the next group of that name may use it afresh.
  const bool same_group = shared_ids || (group != nullptr && group->id() == receipt.group());
  if (receipt.fingerprint() != call.fingerprint) {
    if (same_group) throw_reused_request_id(call);
  } else if (same_group || group == nullptr || receipt.outlasts_group() || call.id_is_unique) {
    first_ = std::move(receipt);
  }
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

Job create_job(const ReplyPtr<std::string>& answer, const NewGroup& wanted) {
  const auto build = [answer, wanted](TxnBuilder& txn) -> Effect {
    const Call& call = answer->call();
    const CallReceipt call_receipt(txn, call, wanted.name_is_generated);
    if (call_receipt.first())
      return [answer, name = call_receipt.first()->name()](const Snapshot&) { answer->give(name); };
    const bool missing = txn.find_group() == nullptr;
    if (!missing && !wanted.exist_ok) {
      shm::throw_error(Errc::already_exists, call.name,
                       "it already exists in etcd; open it, remove it or use another name");
    }
    if (missing) {
      if (!wanted.may_make) throw_too_many_objects(call);
      stored::Group& group = txn.make_group();
      group.set_linger_ns(wanted.linger.count());
      change_counts(group, call.name, wanted.count, 0);
      if (wanted.linger != forever) set_timer(txn, {}, false);
    }
    stored::Receipt receipt = call_receipt.blank();
    receipt.set_name(call.name);
    receipt.set_outlasts_group(missing);
    call_receipt.file(receipt);
    return [answer](const Snapshot&) { answer->give(answer->call().name); };
  };
  return {answer, 3, wanted.exist_ok || !answer->call().request_id.empty(), build};
}

Job add_job(const ReplyPtr<i64>& answer, i64 delta) {
  return receipted(
      answer, 0,
      [delta](TxnBuilder& txn, stored::Receipt& receipt) {
        change_counts(txn.group(), txn.name(), delta, 0);
        receipt.set_count(count_of(txn.group()));
      },
      [](const stored::Receipt& receipt) { return receipt.count(); });
}

Job start_job(const ReplyPtr<Lease>& answer, const NewTask& task, const api::LeaseGrantResponse& lease) {
  return receipted(
      answer, 2,
      [task, id = lease.id(), ttl = lease.ttl()](TxnBuilder& txn, stored::Receipt& receipt) {
        change_counts(txn.group(), txn.name(), task.claim ? -1 : 0, 1);
        stored::Task record;
        record.set_group(txn.group().id());
        record.set_label(task.label);
        record.set_address(task.address);
        record.set_since(std::time(nullptr));
        const std::string key = txn.keys().task({id, txn.name()});
        txn.put(key, encode(record));
        txn.put(Keys::lease_key(key), {}, id);
        receipt.set_lease(id);
        receipt.set_ttl_s(ttl);
      },
      [name = answer->call().name](const stored::Receipt& receipt) {
        return Lease{Token{receipt.lease(), name}.text(), seconds(receipt.ttl_s())};
      });
}

Job finish_job(Store& store, const ReplyPtr<Nothing>& answer, const Token& token, const std::string& error) {
  const auto build = [&store, answer, token, error](TxnBuilder& txn) -> Effect {
    const std::string key = txn.keys().task(token);
    const LeasedRecord<stored::Task> task(txn, key);
    if (txn.get(txn.keys().finished(token)) != nullptr) {
      return [answer](const Snapshot&) { answer->give(Nothing{}); };
    }
    if (!task.record || !task.alive) {
      return [answer,
              report = task.record ? lose_task(txn, key, *task.record) : Effect()](const Snapshot& snapshot) {
        if (report) report(snapshot);
        answer->fail(Errc::lease_expired,
                     "the lease ran out or its group is gone, so the task counts as lost; renew more often, "
                     "or ask for a longer ttl");
      };
    }
    if (error.empty()) {
      change_counts(txn.group(), txn.name(), 0, -1);
    } else {
      fail_task(txn.group(), *task.record, error, false);
    }
    txn.erase(key);
    txn.erase(Keys::lease_key(key));
    txn.put(txn.keys().finished(token), {}, txn.lease_lasting(receipt_ttl));
    return [&store, answer, lease = token.lease](const Snapshot&) {
      answer->give(Nothing{});
      store.client.revoke(lease);
    };
  };
  return {answer, 3, true, build};
}

Job clear_job(const ReplyPtr<std::vector<Failure>>& answer) {
  return receipted(
      answer, 0,
      [](TxnBuilder& txn, stored::Receipt& receipt) {
        *receipt.mutable_failures() = clear_failures(txn.group());
      },
      [](const stored::Receipt& receipt) { return to_failures(receipt.failures()); });
}

Job remove_job(const ReplyPtr<Nothing>& answer) {
  Job job = receipted(
      answer, 0,
      [](TxnBuilder& txn, stored::Receipt& receipt) {
        txn.group();
        txn.erase_group();
        receipt.set_outlasts_group(true);
      },
      [](const stored::Receipt&) { return Nothing{}; });
  job.keys = Job::alone;
  return job;
}

Job reap_job(Store& store, const std::string& key) {
  if (key.starts_with(store.keys.tasks())) {
    return {.keys = 2, .build = [key](TxnBuilder& txn) -> Effect {
              const LeasedRecord<stored::Task> task(txn, key);
              return task.record && !task.alive ? lose_task(txn, key, *task.record) : Effect();
            }};
  }
  return {.keys = Job::alone, .build = [key](TxnBuilder& txn) -> Effect {
            const LeasedRecord<stored::Timer> timer(txn, key);
            if (!timer.record || timer.alive || !on_timer_expired(txn, *timer.record)) return {};
            return [name = txn.name()](const Snapshot&) {
              report_recovery(Recovery::object, name, "it expired and is deleted");
            };
          }};
}

}  // namespace convene::daemon::etcd
