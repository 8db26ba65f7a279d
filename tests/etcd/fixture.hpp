#pragma once

#include "tests/daemon/fixture.hpp"
#include "tests/etcd/cluster.hpp"

namespace convene::test {

/// One etcd member, two daemons on it, and a client of each.
class TwoDaemons : public testing::Test {
 protected:
  bool has_waiters(const std::string& name, std::int64_t count) {
    return eventually([&] { return b.get(field("name", name))->waiters() == count; });
  }

  bool expires(const std::string& name) {
    return eventually([&] { return b.get(field("name", name)).verdict() == "not_found"; });
  }

  Cluster cluster{{.members = {{}}}};
  EtcdDaemon one{cluster.endpoints()};
  EtcdDaemon other{"http://" + cluster.endpoints()};
  Client a{one.daemon.address()};
  Client b{other.daemon.address()};
};

}  // namespace convene::test
