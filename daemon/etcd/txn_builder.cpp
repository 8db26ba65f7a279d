#include "daemon/etcd/txn_builder.hpp"

#include "shm/base/text.hpp"

namespace convene::daemon::etcd {

Snapshot Snapshot::of(const api::KeyValue* entry, i64 revision) {
  Snapshot snapshot{.revision = revision};
  if (entry == nullptr) return snapshot;
  snapshot.changed = entry->mod_revision();
  try {
    snapshot.group = decode<stored::Group>(entry->key(), entry->value());
  } catch (const Error&) {
    snapshot.error = std::current_exception();
  }
  return snapshot;
}

TxnBuilder::TxnBuilder(Store& store, const std::string& name, const Snapshot& snapshot,
                       const ReadCache& cache)
    : store_(store), name_(name), base_(snapshot), cache_(cache), group_(snapshot.group) {}

stored::Group* TxnBuilder::find_group() {
  read_group_ = true;
  if (base_.error) std::rethrow_exception(base_.error);
  return group_ ? &*group_ : nullptr;
}

stored::Group& TxnBuilder::group() {
  if (find_group() == nullptr) throw_no_such_group(name_);
  return *group_;
}

void TxnBuilder::erase_group() {
  const std::uint64_t id = group().id();
  erase_under(keys().vacancies(name_));
  erase_under(keys().holders(name_));
  erase_under(keys().unlisted(name_));
  erase_under(keys().tasks(name_));
  erase_under(keys().timer(name_));
  erase_under(keys().members(name_, id));
  erase_under(keys().former_members(name_, id));
  group_.reset();
}

const api::KeyValue* TxnBuilder::get(const std::string& key) {
  if (const auto written = writes_.find(key); written != writes_.end()) {
    return written->second ? &*written->second : nullptr;
  }
  reads_.insert(key);
  const auto found = cache_.find(key);
  return found != cache_.end() ? &found->second : nullptr;
}

const api::KeyValue* TxnBuilder::first_under(const std::string& prefix) {
  const auto written = writes_.lower_bound(prefix);
  if (written != writes_.end() && written->first.starts_with(prefix)) throw NextTransaction();
  read_prefixes_.insert(prefix);
  const auto found = cache_.find(prefix);
  return found != cache_.end() ? &found->second : nullptr;
}

int TxnBuilder::size() const {
  return static_cast<int>(
      std::max(reads_.size() + read_prefixes_.size(), writes_.size() + erased_prefixes_.size()));
}

void TxnBuilder::put(const std::string& key, std::string value, i64 lease) {
  api::KeyValue& entry = writes_[key].emplace();
  entry.set_key(key);
  entry.set_value(std::move(value));
  entry.set_lease(lease);
}

i64 TxnBuilder::lease_lasting(Term term) {
  const i64 lease = store_.leases.lasting(term);
  if (lease == 0) missing_lease_ = term;
  return own_lease(lease);
}

i64 TxnBuilder::own_lease(i64 lease) {
  if (lease == 0) short_of_leases_ = true;
  return lease;
}

bool TxnBuilder::group_changed() const {
  if (group_ && base_.group) return group_->version() != base_.group->version();
  return group_ || base_.group;
}

api::TxnRequest TxnBuilder::request() {
  api::TxnRequest request;
  if (read_group_ || !reads_.empty() || !read_prefixes_.empty()) {
    require_revision(request, keys().group(name_), base_.changed);
    add_get(*request.mutable_failure(), keys().group(name_));
  }
  for (const std::string& key : reads_) {
    const auto found = cache_.find(key);
    require_revision(request, key, found != cache_.end() ? found->second.mod_revision() : 0);
    add_get(*request.mutable_failure(), key);
  }
  for (const std::string& prefix : read_prefixes_) {
    if (const auto found = cache_.find(prefix); found != cache_.end()) {
      require_revision(request, found->second.key(), found->second.mod_revision());
    } else {
      require_revision(request, prefix, 0).set_range_end(end_of(prefix));
    }
    add_get_under(*request.mutable_failure(), prefix, 1);
  }

  if (group_changed() && group_) {
    group_->set_commit(shm::random_number());
    put(keys().group(name_), encode(*group_));
  } else if (group_changed()) {
    erase(keys().group(name_));
  }
  for (const std::string& prefix : erased_prefixes_) {
    api::DeleteRangeRequest& deletion = *request.add_success()->mutable_request_delete_range();
    deletion.set_key(prefix);
    deletion.set_range_end(end_of(prefix));
  }
  for (const auto& [key, entry] : writes_) {
    if (entry) {
      add_put(*request.mutable_success(), key, entry->value(), entry->lease());
    } else {
      request.add_success()->mutable_request_delete_range()->set_key(key);
    }
  }
  return request;
}

bool TxnBuilder::wrote(const Snapshot& snapshot) const {
  return group_changed() && group_ && snapshot.group && snapshot.group->commit() == group_->commit();
}

Snapshot TxnBuilder::outcome(i64 revision) const {
  if (!group_changed()) return {revision, base_.changed, base_.group, base_.error};
  return {.revision = revision, .changed = group_ ? revision : 0, .group = group_};
}

void throw_no_such_group(const std::string& name) {
  shm::throw_error(Errc::not_found, name,
                   "there is no such object in etcd; create it first, or check the name and --etcd-prefix");
}

}  // namespace convene::daemon::etcd
