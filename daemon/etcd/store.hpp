#pragma once

#include "daemon/etcd/layout.hpp"
#include "daemon/etcd/leases.hpp"
#include "daemon/etcd/watches.hpp"

namespace convene::daemon::etcd {

/// What all groups share.
struct Store {
  explicit Store(const EtcdOptions& options)
      : keys(options.prefix), client(loop, options), watches(loop, client), leases(client) {}

  EventLoop loop;
  Keys keys;
  Client client;
  Watches watches;
  Leases leases;
  std::atomic<i64> groups_made = 0;  ///< By this daemon, less those that it deleted.
};

}  // namespace convene::daemon::etcd
