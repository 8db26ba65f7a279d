#pragma once

#include "daemon/etcd/client.hpp"
#include "daemon/service/repeats.hpp"

namespace convene::daemon::etcd {

/// A receipt must last `receipt_lifetime` from its commit, and that may take `retry_limit`.
inline constexpr std::chrono::seconds receipt_ttl = receipt_lifetime + retry_limit;

/// How long a lease is to last: at least `ttl`, and at most `slack` more. More slack lets more keys share it.
struct Term {
  Term(std::chrono::seconds least)  // NOLINT(google-explicit-constructor)
      : ttl(least), slack(std::max(std::chrono::seconds(1), least / 4)) {}
  static Term close_to(std::chrono::seconds least) {
    Term term(least);
    term.slack = std::chrono::seconds(1);
    return term;
  }

  std::chrono::seconds ttl;
  std::chrono::seconds slack;
};

/// The etcd leases that the daemon holds for its own keys, as opposed to those of tasks. A method returns 0
/// for a lease that has not been granted yet.
class Leases {
 public:
  explicit Leases(Client& client) : client_(client) {}

  /// A lease that is never renewed. Many keys share it, so that a receipt seldom costs a grant.
  i64 lasting(Term term);
  /// Grants the lease that `lasting(term)` will return.
  Async<> provide(Term term);
  void forget_lasting() { lasting_.clear(); }

  /// Runs out soon after this daemon dies. It holds the daemon's counts of waiters.
  [[nodiscard]] i64 for_daemon() const { return for_daemon_; }
  /// Runs out `receipt_lifetime` after this daemon dies. It holds the receipts of blocked waits.
  [[nodiscard]] i64 for_waits() const { return for_waits_; }
  /// Renews those two, or grants them. False if one had run out, and its keys with it.
  Async<bool> keep();

 private:
  struct Shared {
    i64 id = 0;
    Deadline offered_until{};
    int keys = 0;
  };

  Client& client_;
  std::map<std::pair<std::chrono::seconds, std::chrono::seconds>, Shared> lasting_;  // By term.
  i64 for_daemon_ = 0;
  i64 for_waits_ = 0;
};

}  // namespace convene::daemon::etcd
