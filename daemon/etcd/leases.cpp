#include "daemon/etcd/leases.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::seconds daemon_ttl{10};
// etcd serves nothing else while it deletes the keys of a lease.
constexpr int max_keys_per_lease = 4096;

}  // namespace

i64 Leases::lasting(Term term) {
  const auto found = lasting_.find({term.ttl, term.slack});
  if (found == lasting_.end()) return 0;
  Shared& shared = found->second;
  return Clock::now() < shared.offered_until && ++shared.keys <= max_keys_per_lease ? shared.id : 0;
}

Async<> Leases::provide(Term term) {
  const api::LeaseGrantResponse granted = co_await client_.grant(term.ttl + term.slack);
  const Deadline now = Clock::now();
  std::erase_if(lasting_, [now](const auto& entry) { return entry.second.offered_until < now; });
  // Only half of the slack is used up by sharing. The rest covers the grant's answer and the next commit.
  lasting_[{term.ttl, term.slack}] = {.id = granted.id(),
                                      .offered_until = now + Clock::duration(term.slack) / 2};
}

Async<bool> Leases::keep() {
  std::vector<i64> held;
  for (const i64 lease : {for_daemon_, for_waits_}) {
    if (lease != 0) held.push_back(lease);
  }
  const std::vector<i64> gone = co_await client_.keep_alive(held);
  for (const i64 lease : gone) (lease == for_daemon_ ? for_daemon_ : for_waits_) = 0;
  if (!gone.empty()) co_return false;
  if (for_daemon_ == 0) {
    const api::LeaseGrantResponse granted = co_await client_.grant(daemon_ttl);
    for_daemon_ = granted.id();
  }
  if (for_waits_ == 0) {
    const api::LeaseGrantResponse granted = co_await client_.grant(receipt_lifetime + daemon_ttl);
    for_waits_ = granted.id();
  }
  co_return true;
}

}  // namespace convene::daemon::etcd
