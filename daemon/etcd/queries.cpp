#include "daemon/etcd/queries.hpp"

#include <algorithm>

#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"
#include "daemon/etcd/places.hpp"
#include "daemon/etcd/reaper.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr i64 max_listed = 16'384;
constexpr int reads_per_status = 5;
constexpr std::size_t statuses_per_transaction = max_operations / reads_per_status;

std::chrono::sys_seconds unix_time(i64 count) {
  return std::chrono::sys_seconds(std::chrono::seconds(count));
}

Status describe(const Keys& keys, const std::string& name, const Snapshot& snapshot,
                const api::TxnResponse& response, int first) {
  if (snapshot.error) std::rethrow_exception(snapshot.error);
  if (!snapshot.group) throw_no_such_group(name);
  const stored::Group& group = *snapshot.group;
  Status status{.name = name,
                .kind = kind_of(group),
                .count = count_of(group),
                .unclaimed = group.unclaimed(),
                .failures = to_failures(failures_between(group, group.cleared(), group.failed())),
                .failure_count = group.failed() - group.cleared(),
                .linger = std::chrono::nanoseconds(group.linger_ns()),
                .size = group.size(),
                .phase = static_cast<std::uint64_t>(group.phase()),
                .replace_within = std::chrono::nanoseconds(group.replace_within_ns()),
                .vacancies = vacancies_in(range_at(response, first + 4), group.id())};
  status.missing =
      Missing{member_names(range_at(response, first + 3), keys.members(name, group.id())), status.vacancies}
          .names();
  for (const api::KeyValue& held : range_at(response, first + 1).kvs()) {
    if (Keys::is_lease_key(held.key()) || std::ssize(status.holders) == max_listed) continue;
    const auto task = decode<stored::Task>(held.key(), held.value());
    if (task.group() != group.id()) continue;
    Holder holder{
        .label = task.label(), .tasks = 1, .address = task.address(), .since = unix_time(task.since())};
    if (status.kind == Kind::semaphore) {
      holder.slot = task.slot();
      holder.slots = slots_of(task);
      holder.tasks = std::ssize(holder.slots);
    }
    if (status.kind == Kind::barrier && !has_arrived(group, task)) {
      status.missing.push_back(shm::missing_name(holder));
    }
    status.holders.push_back(std::move(holder));
  }
  for (const api::KeyValue& daemon : range_at(response, first + 2).kvs()) {
    const auto waiting = decode<stored::Waiting>(daemon.key(), daemon.value());
    status.waiters += waiting.count();
    status.waiting.push_back({waiting.pid(), unix_time(waiting.since()), true});
  }
  return status;
}

StatusResult status_in(const Keys& keys, const std::string& name, const api::TxnResponse& response,
                       int first) {
  const Snapshot snapshot = Snapshot::of(entry_at(response, first), response.header().revision());
  StatusResult result{result_of([&] { return describe(keys, name, snapshot, response, first); }), snapshot};
  if (result.status.index() != 0) return result;
  for (const int held : {first + 1, first + 4}) {
    std::ranges::move(without_lease_key(range_at(response, held)), std::back_inserter(result.lost));
  }
  return result;
}

}  // namespace

Async<std::vector<StatusResult>> query_statuses(Store& store, const std::vector<std::string>& names) {
  api::TxnRequest request;
  for (const std::string& name : names) {
    add_get(*request.mutable_success(), store.keys.group(name));
    add_get_under(*request.mutable_success(), store.keys.tasks(name), 2 * max_listed);
    add_get_under(*request.mutable_success(), store.keys.waiting(name), max_listed);
    // With no limit, since names that were staged for a group that was never made may come first.
    add_get_under(*request.mutable_success(), store.keys.members(name), 0);
    add_get_under(*request.mutable_success(), store.keys.vacancies(name), 2 * max_listed);
  }
  const api::TxnResponse response = co_await store.client.txn(request);
  std::vector<StatusResult> results;
  results.reserve(names.size());
  for (const std::string& name : names) {
    results.push_back(
        status_in(store.keys, name, response, static_cast<int>(results.size()) * reads_per_status));
  }
  co_return results;
}

Async<Page> list_groups(Store& store, const std::string& after, std::size_t limit) {
  api::TxnRequest request;
  api::RangeRequest& range =
      add_get_under(*request.mutable_success(), store.keys.groups(), static_cast<i64>(limit));
  range.set_key(store.keys.group(after) + '\0');
  range.set_keys_only(true);
  const api::TxnResponse response = co_await store.client.txn(request);
  const api::RangeResponse& found = range_at(response, 0);

  Page page;
  auto next = found.kvs().begin();
  while (next != found.kvs().end() && !page.is_full()) {
    std::vector<std::string> names;
    for (; next != found.kvs().end() && names.size() < statuses_per_transaction; ++next) {
      names.push_back(next->key().substr(store.keys.groups().size()));
    }
    std::vector<StatusResult> results = co_await query_statuses(store, names);
    for (StatusResult& look : results) {
      if (look.status.index() == 0) page.add(std::get<0>(std::move(look.status)));
    }
    page.resume_after = names.back();
  }
  if (next == found.kvs().end() && !found.more()) page.resume_after.clear();
  co_return page;
}

// The read comes first. It proves that there is a quorum, which a renewal does not, and that the lease is a
// running task's and not one that another user of the cluster holds.
Async<std::vector<std::string>> renew_tasks(Store& store, const std::vector<Token>& tasks) {
  api::TxnRequest request;
  for (const Token& task : tasks) add_get(*request.mutable_success(), Keys::lease_key(store.keys.task(task)));
  const api::TxnResponse response = co_await store.client.txn(request);
  std::vector<i64> running;
  for (int index = 0; index < response.responses_size(); ++index) {
    if (const api::KeyValue* lease_key = entry_at(response, index)) running.push_back(lease_key->lease());
  }
  const std::vector<i64> gone = co_await store.client.keep_alive(running);
  std::vector<std::string> ended;
  int index = 0;
  for (const Token& task : tasks) {
    if (entry_at(response, index++) == nullptr || std::ranges::count(gone, task.lease) != 0) {
      ended.push_back(task.text());
    }
  }
  co_return ended;
}

}  // namespace convene::daemon::etcd
