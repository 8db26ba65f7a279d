#include "daemon/etcd/members.hpp"

#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/places.hpp"
#include "daemon/etcd/waits.hpp"
#include "shm/base/limits.hpp"

namespace convene::daemon::etcd {
namespace {

std::string member_key(TxnBuilder& txn, std::uint64_t group, const std::string& label) {
  return txn.keys().members(txn.name(), group) + label;
}

// Rises each time a name or a vacancy is added or taken.
i64 member_changes(const stored::Group& group) {
  return 2 * (group.ever_expected() + group.ever_vacant()) - group.expected() - group.vacant();
}

bool misses_nobody(const stored::Group& group) { return group.expected() + group.vacant() == 0; }

Async<> read_names(ObjectPtr object, std::uint64_t group, i64 changes) {
  const std::string prefix = object->store.keys.members(object->batcher.name(), group);
  api::TxnRequest request;
  add_get_under(*request.mutable_success(), prefix, shm::max_members);
  add_get_under(*request.mutable_success(), object->store.keys.vacancies(object->batcher.name()),
                2 * shm::max_members);
  try {
    const api::TxnResponse response = co_await object->store.client.txn(request);
    object->missing = {
        group,
        changes,
        {member_names(range_at(response, 0), prefix), vacancies_in(range_at(response, 1), group)}};
  } catch (const EtcdError&) {
    // The waits ask again, until the heartbeat ends them.
  }
  object->reading_missing = false;
  object->store.changed(object->batcher.name());
}

class MissingNamesWait final : public EtcdWait {
 public:
  MissingNamesWait(ObjectPtr object, const stored::Group& group, ThrowWithMissing throw_error)
      : EtcdWait({{group.id(), WaitLine::missing_names}, {}}, std::move(object)),
        group_(group.id()),
        changes_(member_changes(group)),
        expects_nobody_(misses_nobody(group)),
        throw_error_(std::move(throw_error)) {}

  // All waits share one read, if it is recent enough for them.
  Progress poll() override {
    if (expects_nobody_) throw_error_({});
    const OpenObject::LastMissing& missing = object_->missing;
    if (missing.group == group_ && missing.changes >= changes_) throw_error_(missing.members);
    throw_if_outage();
    if (!std::exchange(object_->reading_missing, true)) {
      object_->store.loop.spawn(read_names(object_, group_, changes_));
    }
    return {.committing = true};
  }

 private:
  const std::uint64_t group_;
  const i64 changes_;
  const bool expects_nobody_;
  const ThrowWithMissing throw_error_;
};

}  // namespace

std::vector<std::string> Missing::names() const {
  std::vector<std::string> all = expected;
  for (const Failure& vacancy : vacancies) {
    all.push_back(shm::missing_name({.label = vacancy.label, .tasks = 1, .address = vacancy.address}));
  }
  return all;
}

void put_member(TxnBuilder& txn, std::uint64_t group, const std::string& label, i64 order) {
  stored::Member member;
  use_format(member, 2);
  member.set_order(order);
  txn.put(member_key(txn, group, label), encode(member));
}

void expect_member(TxnBuilder& txn, const std::string& label) {
  stored::Group& group = txn.group();
  if (group.expected() >= shm::max_members) shm::throw_too_many_members(txn.name());
  change_counts(group, txn.name(), 1, 0);
  put_member(txn, group.id(), label, group.ever_expected());
  group.set_expected(group.expected() + 1);
  group.set_ever_expected(group.ever_expected() + 1);
  use_format(group, 2);
}

bool is_expected(TxnBuilder& txn, const std::string& label) {
  const stored::Group& group = txn.group();
  return group.expected() != 0 && !label.empty() && txn.get(member_key(txn, group.id(), label)) != nullptr;
}

void take_member(TxnBuilder& txn, const std::string& label) {
  stored::Group& group = txn.group();
  txn.erase(member_key(txn, group.id(), label));
  group.set_expected(group.expected() - 1);
  change_counts(group, txn.name(), -1, 1);
}

std::vector<std::string> member_names(const api::RangeResponse& entries, const std::string& prefix) {
  std::vector<std::pair<i64, std::string>> ordered;
  for (const api::KeyValue& entry : entries.kvs()) {
    if (!entry.key().starts_with(prefix)) continue;
    stored::Member member;
    const i64 order = member.ParseFromString(entry.value()) ? member.order() : 0;
    ordered.emplace_back(order, entry.key().substr(prefix.size()));
  }
  std::ranges::sort(ordered);
  std::vector<std::string> names;
  names.reserve(ordered.size());
  for (auto& [order, name] : ordered) names.push_back(std::move(name));
  return names;
}

std::shared_ptr<PendingWait> fail_after_reading(ObjectPtr object, const stored::Group& group,
                                                ThrowWithMissing throw_error) {
  return std::make_shared<MissingNamesWait>(std::move(object), group, std::move(throw_error));
}

Effect fail_with_missing(const CallPtr& caller, const stored::Group& group, ThrowWithMissing throw_error) {
  return answer_with(
      caller, result_of([&] {
        if (misses_nobody(group)) throw_error({});
        return Answer{.wait = fail_after_reading(caller->object, group, std::move(throw_error))};
      }));
}

}  // namespace convene::daemon::etcd
