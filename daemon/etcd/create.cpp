// Making an object. A long list of members does not fit one transaction. Their keys are written first, under
// the new object's id, and the last transaction makes the object, so it appears whole or not at all. If the
// daemon dies on the way, a record under `Keys::staging` loses its lease key, and any daemon deletes the
// names.

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::size_t members_per_step = 112;
constexpr int other_keys = 5;  // The receipt, and two each for the timer and the staging record.

// How far the creation has come.
struct Step {
  std::uint64_t id = shm::random_number();
  std::size_t members_written = 0;
  i64 lease = 0;         // Of the staging record. 0 in the first step.
  bool may_end = false;  // It has its transaction to itself, so it can end a barrier that is over.
};

// Every step puts the lease key anew with the same lease. etcd refuses that once the lease has run out, so no
// step commits after a daemon has begun to delete the names.
void put_staging_record(TxnBuilder& txn, Step& step) {
  if (step.lease == 0) step.lease = txn.lease_lasting(receipt_ttl);
  stored::Staging staging;
  use_format(staging, 2);
  staging.set_group(step.id);
  const std::string key = txn.keys().staging(txn.name(), step.id);
  txn.put(key, encode(staging));
  txn.put(Keys::lease_key(key), {}, step.lease);
}

void make_group(TxnBuilder& txn, const op::Create& create, std::uint64_t id) {
  stored::Group group;
  const i64 named = std::ssize(create.members);
  group.set_id(id);
  group.set_linger_ns(create.linger.count());
  if (create.kind != Kind::wait_group) group.set_kind(static_cast<std::uint32_t>(create.kind));
  if (create.size != 0 || named != 0) use_format(group, 2);
  if (create.replace_within.count() != 0 || create.kind == Kind::shared || create.kind == Kind::cond)
    use_format(group, 3);
  if (create.kind == Kind::semaphore) group.set_last_token(last_ended_token(txn));
  group.set_size(create.size);
  group.set_value(create.value);
  group.set_value_alignment(create.alignment);
  group.set_members_digest(shm::digest_of(create.members));
  group.set_replace_within_ns(create.replace_within.count());
  change_counts(group, txn.name(), create.kind == Kind::barrier ? create.size : create.count + named, 0);
  group.set_expected(named);
  group.set_ever_expected(named);
  txn.make_group(std::move(group));
  if (create.linger != forever) start_linger(txn);
}

Job step_job(const CallPtr& caller, const Step& step);

Effect build_step(TxnBuilder& txn, const CallPtr& caller, Step step) {
  const auto& create = std::get<op::Create>(caller->call.operation);
  const CallReceipt filed(txn, caller->call);
  if (filed.first()) return answer_from(*filed.first(), caller);
  const stored::Group* existing = txn.find_group();
  // Ahead of other calls, which may be about to write the same names.
  const auto go_on = [&](bool may_end) {
    step.may_end = may_end;
    return [caller, step](const Snapshot&) { caller->object->batcher.submit_first(step_job(caller, step)); };
  };
  if (existing != nullptr && create.kind == Kind::barrier && kind_of(*existing) == Kind::barrier &&
      is_over(*existing, create)) {
    if (step.may_end) end_object(txn);
    return go_on(!step.may_end);
  }
  if (existing != nullptr && !create.exist_ok) {
    shm::throw_error(Errc::already_exists, txn.name(),
                     "it already exists in etcd; open it, remove it or use another name");
  }
  if (existing != nullptr) {
    shm::check_shape(txn.name(), shape_of(*existing),
                     {.kind = create.kind,
                      .size = create.size,
                      .value_size = static_cast<std::uint32_t>(create.value.size()),
                      .value_alignment = create.alignment,
                      .members = create.members.empty() ? 0 : shm::digest_of(create.members),
                      .replace_within = create.replace_within});
  } else {
    if (create.refusal) std::rethrow_exception(create.refusal);
    const std::size_t end = std::min(create.members.size(), step.members_written + members_per_step);
    if (end == create.members.size()) make_group(txn, create, step.id);
    if (create.members.size() > members_per_step) put_staging_record(txn, step);
    for (; step.members_written < end; ++step.members_written) {
      put_member(txn, step.id, create.members[step.members_written], static_cast<i64>(step.members_written));
    }
    if (!txn.made_group()) return go_on(false);
  }
  stored::Receipt receipt = filed.blank();
  receipt.set_name(txn.name());
  receipt.set_outlasts_group(existing == nullptr);
  filed.file(receipt);
  return answer_from(receipt, caller);
}

Job step_job(const CallPtr& caller, const Step& step) {
  const auto& create = std::get<op::Create>(caller->call.operation);
  return {.caller = caller,
          .keys = step.may_end
                      ? Job::alone
                      : other_keys + static_cast<int>(std::min(create.members.size(), members_per_step)),
          .repeatable = create.exist_ok || !caller->call.request_id.empty(),
          .build = [caller, step](TxnBuilder& txn) { return build_step(txn, caller, step); }};
}

}  // namespace

Job make_job(const CallPtr& caller, const op::Create& /*create*/) { return step_job(caller, {}); }

Job reap_staging_job(const std::string& key) {
  const auto build = [key](TxnBuilder& txn) {
    const bool alive = txn.get(Keys::lease_key(key)) != nullptr;
    const api::KeyValue* entry = txn.get(key);
    const stored::Group* group = txn.find_group();
    if (entry == nullptr || alive) return Effect();
    const std::uint64_t id = decode<stored::Staging>(key, entry->value()).group();
    if (group == nullptr || group->id() != id) txn.erase_under(txn.keys().members(txn.name(), id));
    txn.erase(key);
    return Effect();
  };
  return {.keys = Job::alone, .build = build};
}

}  // namespace convene::daemon::etcd
