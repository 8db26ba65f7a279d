#pragma once

#include "daemon/etcd/client.hpp"
#include "daemon/service/repeats.hpp"

namespace convene::daemon::etcd {

/// A receipt must last `receipt_lifetime` from its commit, which may come this much after its transaction.
inline constexpr std::chrono::seconds receipt_ttl = receipt_lifetime + retry_limit;

/// The etcd leases that are the daemon's and not a task's. 0 stands for one that it does not have yet.
class Leases {
 public:
  explicit Leases(Client& client) : client_(client) {}

  /// One that is never renewed and ends between `ttl` and a quarter more (at least a second) from now. Many
  /// keys share it, so that a receipt seldom costs a grant.
  i64 lasting(std::chrono::seconds ttl);
  Async<> provide(std::chrono::seconds ttl);
  void forget_lasting() { lasting_.clear(); }

  /// Ends soon after this daemon does.
  [[nodiscard]] i64 presence() const { return presence_; }
  /// Ends `receipt_lifetime` after this daemon does.
  [[nodiscard]] i64 tickets() const { return tickets_; }
  /// Renews those two, or grants them. False if one had run out, and its keys with it.
  Async<bool> keep();

 private:
  struct Shared {
    i64 id = 0;
    Deadline offered_until{};
    int keys = 0;
  };

  Client& client_;
  std::map<std::chrono::seconds, Shared> lasting_;
  i64 presence_ = 0;
  i64 tickets_ = 0;
};

}  // namespace convene::daemon::etcd
