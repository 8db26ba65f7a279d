#include "daemon/etcd/calls.hpp"

#include "daemon/etcd/rules.hpp"
#include "daemon/process/report.hpp"
#include "shm/base/kinds.hpp"

namespace convene::daemon::etcd {
namespace {

using std::chrono::seconds;

Answer answer_in(const stored::Receipt& receipt, const std::string& name) {
  return {.name = receipt.name(),
          .count = receipt.count(),
          .lease = Token{receipt.lease(), name}.text(),
          .ttl = seconds(receipt.ttl_s()),
          .failures = to_failures(receipt.failures())};
}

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
    return [caller, answer = answer_in(receipt, txn.name())](const Snapshot&) { caller->give(answer); };
  };
  const bool repeatable = !caller->call.request_id.empty();
  return {caller, keys + (repeatable ? 1 : 0), repeatable, build};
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

Job make_job(const CallPtr& caller, const op::Create& create) {
  Job job = receipted(caller, 2, [&create](TxnBuilder& txn, stored::Receipt& receipt) {
    if (create.size != 0 || !create.members.empty()) {
      shm::throw_error(Errc::incompatible, txn.name(), "the etcd back end keeps only plain groups");
    }
    receipt.set_name(txn.name());
    if (txn.find_group() != nullptr) {
      if (create.exist_ok) return;
      shm::throw_error(Errc::already_exists, txn.name(),
                       "it already exists in etcd; open it, remove it or use another name");
    }
    if (create.refusal) std::rethrow_exception(create.refusal);
    stored::Group& group = txn.make_group();
    group.set_linger_ns(create.linger.count());
    change_counts(group, txn.name(), create.count, 0);
    if (create.linger != forever) set_timer(txn, {}, false);
    receipt.set_group(group.id());
    receipt.set_outlasts_group(true);
  });
  job.repeatable |= create.exist_ok;
  return job;
}

Job make_job(const CallPtr& caller, const op::Add& add) {
  return receipted(caller, 0, [add](TxnBuilder& txn, stored::Receipt& receipt) {
    change_counts(txn.group(), txn.name(), add.delta, 0);
    receipt.set_count(count_of(txn.group()));
  });
}

Job make_job(const CallPtr& caller, const op::ClearFailures& /*clear*/) {
  return receipted(caller, 0, [](TxnBuilder& txn, stored::Receipt& receipt) {
    *receipt.mutable_failures() = clear_failures(txn.group());
  });
}

Job make_job(const CallPtr& caller, const op::Remove& /*remove*/) {
  return receipted(caller, Job::alone, [](TxnBuilder& txn, stored::Receipt& receipt) {
    txn.group();
    txn.erase_group();
    receipt.set_outlasts_group(true);
  });
}

Job begin_job(const CallPtr& caller, const api::LeaseGrantResponse& lease) {
  const auto& begin = std::get<op::Begin>(caller->call.operation);
  return receipted(caller, 2, [&begin, lease](TxnBuilder& txn, stored::Receipt& receipt) {
    shm::check_shape(txn.name(), {}, {begin.kind});
    change_counts(txn.group(), txn.name(), begin.claim ? -1 : 0, 1);
    stored::Task record;
    record.set_group(txn.group().id());
    record.set_label(begin.label);
    record.set_address(begin.address);
    record.set_since(std::time(nullptr));
    const std::string key = txn.keys().task({lease.id(), txn.name()});
    txn.put(key, encode(record));
    txn.put(Keys::lease_key(key), {}, lease.id());
    receipt.set_lease(lease.id());
    receipt.set_ttl_s(lease.ttl());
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
      const Effect report = task.record ? lose_task(txn, key, *task.record) : Effect();
      return [caller, report](const Snapshot& snapshot) {
        if (report) report(snapshot);
        caller->give(lease_expired(caller->call.name));
      };
    }
    if (finish.error.empty()) {
      change_counts(txn.group(), txn.name(), 0, -1);
    } else {
      fail_task(txn.group(), *task.record, finish.error, false);
    }
    txn.erase(key);
    txn.erase(Keys::lease_key(key));
    txn.put(txn.keys().finished(token), {}, txn.lease_lasting(receipt_ttl));
    return [&store, caller, lease = token.lease](const Snapshot&) {
      caller->give(Answer{});
      store.client.revoke(lease);
    };
  };
  return {caller, 3, true, build};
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
