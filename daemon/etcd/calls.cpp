#include "daemon/etcd/calls.hpp"

#include "daemon/etcd/rules.hpp"
#include "daemon/process/report.hpp"

namespace convene::daemon::etcd {
namespace {

using std::chrono::seconds;

// A job that is answered from its receipt, whether it is the first attempt or not.
template <class Value, class Change, class Read>
Job receipted(const Owed<Value>& answer, int keys, Change change, Read read) {
  const bool repeatable = !answer->call().request_id.empty();
  return {answer, keys + (repeatable ? 1 : 0), repeatable, [=](Draft& draft) -> Effect {
            const Receipts receipts(draft, answer->call());
            stored::Receipt receipt = receipts.first().value_or(receipts.blank());
            if (!receipts.first()) {
              change(draft, receipt);
              receipts.file(receipt);
            }
            return [answer, value = read(receipt)](const Sight&) { answer->give(value); };
          }};
}

seconds linger_of(const stored::Group& group) {
  return std::chrono::ceil<seconds>(std::chrono::nanoseconds(group.linger_ns()));
}

// A use only raises the version, which the next timer to run out notices. So shorter stretches end a group
// closer to its time, and cost more writes. They also limit what a change of leader, which restarts them,
// adds.
void set_timer(Draft& draft, seconds unused, bool in_use) {
  const stored::Group& group = draft.group();
  const seconds longest = std::max(seconds(4), linger_of(group) / 8);
  const seconds stretch = std::clamp(linger_of(group) - unused, seconds(1), longest);
  stored::Timer timer;
  timer.set_group(group.id());
  timer.set_version(in_use ? 0 : group.version());
  timer.set_unused_s((unused + stretch).count());
  const std::string key = draft.keys().timer(draft.name());
  draft.put(key, encode(timer));
  draft.put(Keys::pulse(key), {}, draft.lease_lasting(stretch));
}

// Returns whether the group has expired.
bool ring_timer(Draft& draft, const stored::Timer& timer) {
  const stored::Group& group = draft.group();
  const bool in_use = group.running() > 0 || draft.any_under(draft.keys().waiting(draft.name()));
  const seconds unused(!in_use && timer.version() == group.version() ? timer.unused_s() : 0);
  if (unused.count() > 0 && unused >= linger_of(group)) {
    draft.erase_group();
    return true;
  }
  set_timer(draft, unused, in_use);
  return false;
}

// A task or timer as a draft finds it. Its record is unset if it is missing or of a group that is gone.
template <class Record>
struct Held {
  Held(Draft& draft, const std::string& key) : alive(draft.get(Keys::pulse(key)) != nullptr) {
    const api::KeyValue* entry = draft.get(key);
    const stored::Group* group = draft.find_group();
    if (entry == nullptr) return;
    record = decode<Record>(key, entry->value());
    if (group != nullptr && group->id() == record->group()) return;
    record.reset();
    draft.erase(key);
  }

  bool alive;
  std::optional<Record> record;
};

Effect lose_task(Draft& draft, const std::string& key, const stored::Task& task) {
  fail_task(draft.group(), task, "its lease ran out", true);
  draft.erase(key);
  const Holder holder{.label = task.label(), .tasks = 1, .address = task.address()};
  return [name = draft.name(), holder](const Sight&) {
    report_recovery(Recovery::lease, name, to_string(holder) + " let its lease run out; its task is lost");
  };
}

}  // namespace

Receipts::Receipts(Draft& draft, const Call& call, bool shared_ids)
    : draft_(draft), call_(call), key_(draft.keys().receipt(shared_ids ? "" : call.name, call.request_id)) {
  stored::Group* group = draft.find_group();
  if (group != nullptr) note_use(*group);
  const api::KeyValue* entry = call.request_id.empty() ? nullptr : draft.get(key_);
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

stored::Receipt Receipts::blank() const {
  stored::Receipt receipt;
  receipt.set_fingerprint(call_.fingerprint);
  if (const stored::Group* group = draft_.find_group()) receipt.set_group(group->id());
  return receipt;
}

void Receipts::file(const stored::Receipt& receipt, std::optional<i64> lease) const {
  if (call_.request_id.empty()) return;
  draft_.put(key_, encode(receipt), lease ? draft_.own_lease(*lease) : draft_.lease_lasting(receipt_ttl));
}

Job create_job(const Owed<std::string>& answer, const NewGroup& wanted) {
  const auto draft_it = [answer, wanted](Draft& draft) -> Effect {
    const Call& call = answer->call();
    const Receipts receipts(draft, call, wanted.name_is_generated);
    if (receipts.first())
      return [answer, name = receipts.first()->name()](const Sight&) { answer->give(name); };
    const bool missing = draft.find_group() == nullptr;
    if (!missing && !wanted.exist_ok) {
      shm::throw_error(Errc::already_exists, call.name,
                       "it already exists in etcd; open it, remove it or use another name");
    }
    if (missing) {
      if (!wanted.may_make) throw_too_many_objects(call);
      stored::Group& group = draft.make_group();
      group.set_linger_ns(wanted.linger.count());
      change_counts(group, call.name, wanted.count, 0);
      if (wanted.linger != forever) set_timer(draft, {}, false);
    }
    stored::Receipt receipt = receipts.blank();
    receipt.set_name(call.name);
    receipt.set_outlasts_group(missing);
    receipts.file(receipt);
    return [answer](const Sight&) { answer->give(answer->call().name); };
  };
  return {answer, 3, wanted.exist_ok || !answer->call().request_id.empty(), draft_it};
}

Job add_job(const Owed<i64>& answer, i64 delta) {
  return receipted(
      answer, 0,
      [delta](Draft& draft, stored::Receipt& receipt) {
        change_counts(draft.group(), draft.name(), delta, 0);
        receipt.set_count(count_of(draft.group()));
      },
      [](const stored::Receipt& receipt) { return receipt.count(); });
}

Job start_job(const Owed<Lease>& answer, const NewTask& task, const api::LeaseGrantResponse& lease) {
  return receipted(
      answer, 2,
      [task, id = lease.id(), ttl = lease.ttl()](Draft& draft, stored::Receipt& receipt) {
        change_counts(draft.group(), draft.name(), task.claim ? -1 : 0, 1);
        stored::Task record;
        record.set_group(draft.group().id());
        record.set_label(task.label);
        record.set_address(task.address);
        record.set_since(std::time(nullptr));
        const std::string key = draft.keys().task({id, draft.name()});
        draft.put(key, encode(record));
        draft.put(Keys::pulse(key), {}, id);
        receipt.set_lease(id);
        receipt.set_ttl_s(ttl);
      },
      [name = answer->call().name](const stored::Receipt& receipt) {
        return Lease{Token{receipt.lease(), name}.text(), seconds(receipt.ttl_s())};
      });
}

Job finish_job(Store& store, const Owed<Nothing>& answer, const Token& token, const std::string& error) {
  const auto draft_it = [&store, answer, token, error](Draft& draft) -> Effect {
    const std::string key = draft.keys().task(token);
    const Held<stored::Task> task(draft, key);
    if (draft.get(draft.keys().finished(token)) != nullptr) {
      return [answer](const Sight&) { answer->give(Nothing{}); };
    }
    if (!task.record || !task.alive) {
      return [answer,
              report = task.record ? lose_task(draft, key, *task.record) : Effect()](const Sight& sight) {
        if (report) report(sight);
        answer->fail(Errc::lease_expired,
                     "the lease ran out or its group is gone, so the task counts as lost; renew more often, "
                     "or ask for a longer ttl");
      };
    }
    if (error.empty()) {
      change_counts(draft.group(), draft.name(), 0, -1);
    } else {
      fail_task(draft.group(), *task.record, error, false);
    }
    draft.erase(key);
    draft.erase(Keys::pulse(key));
    draft.put(draft.keys().finished(token), {}, draft.lease_lasting(receipt_ttl));
    return [&store, answer, lease = token.lease](const Sight&) {
      answer->give(Nothing{});
      store.client.revoke(lease);
    };
  };
  return {answer, 3, true, draft_it};
}

Job clear_job(const Owed<std::vector<Failure>>& answer) {
  return receipted(
      answer, 0,
      [](Draft& draft, stored::Receipt& receipt) {
        *receipt.mutable_failures() = clear_failures(draft.group());
      },
      [](const stored::Receipt& receipt) { return to_failures(receipt.failures()); });
}

Job remove_job(const Owed<Nothing>& answer) {
  Job job = receipted(
      answer, 0,
      [](Draft& draft, stored::Receipt& receipt) {
        draft.group();
        draft.erase_group();
        receipt.set_outlasts_group(true);
      },
      [](const stored::Receipt&) { return Nothing{}; });
  job.keys = Job::alone;
  return job;
}

Job reap_job(Store& store, const std::string& key) {
  if (key.starts_with(store.keys.tasks())) {
    return {.keys = 2, .draft = [key](Draft& draft) -> Effect {
              const Held<stored::Task> task(draft, key);
              return task.record && !task.alive ? lose_task(draft, key, *task.record) : Effect();
            }};
  }
  return {.keys = Job::alone, .draft = [key](Draft& draft) -> Effect {
            const Held<stored::Timer> timer(draft, key);
            if (!timer.record || timer.alive || !ring_timer(draft, *timer.record)) return {};
            return [name = draft.name()](const Sight&) {
              report_recovery(Recovery::object, name, "it expired and is deleted");
            };
          }};
}

}  // namespace convene::daemon::etcd
