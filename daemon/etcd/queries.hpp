#pragma once

// The calls that write no key. All throw EtcdError.

#include "daemon/etcd/txn_builder.hpp"

namespace convene::daemon::etcd {

struct StatusResult {
  Result<Status> status;
  Snapshot snapshot{};
  /// The keys of tasks that are counted still, but whose lease has run out.
  std::vector<std::string> lost{};
};

/// One consistent look at each group.
Async<std::vector<StatusResult>> query_statuses(Store& store, const std::vector<std::string>& names);

Async<Page> list_groups(Store& store, const std::string& after, std::size_t limit);

/// Renews at most `max_operations` tasks. Returns those that have ended.
Async<std::vector<std::string>> renew_tasks(Store& store, const std::vector<Token>& tasks);

}  // namespace convene::daemon::etcd
