#pragma once

#include "daemon/etcd/layout.hpp"
#include "daemon/etcd/leases.hpp"
#include "daemon/etcd/watches.hpp"

namespace convene::daemon::etcd {

/// What all groups share.
struct Store {
  Store(EventLoop& its_loop, const EtcdOptions& options)
      : loop(its_loop), keys(options.prefix), client(loop, options), watches(loop, client), leases(client) {}

  EventLoop& loop;
  Keys keys;
  Client client;
  Watches watches;
  Leases leases;
  Backend::Changed changed;
  i64 groups_made = 0;  ///< By this daemon, less those that it deleted.
};

}  // namespace convene::daemon::etcd
