#pragma once

#include <future>

#include "daemon/etcd/store.hpp"

namespace convene::daemon::etcd {

/// Proves each second that etcd has a quorum, which also moves the client off a member that has lost it.
/// Keeps the daemon's own leases, and counts what is stored.
class Heartbeat {
 public:
  /// `on_outage` runs while there is no quorum, and when the daemon's leases have run out.
  Heartbeat(Store& store, std::function<void(const EtcdError&)> on_outage);

  // For any thread.
  void await_first(Clock::duration limit) { first_.get_future().wait_for(limit); }
  [[nodiscard]] Vitals vitals() const;

 private:
  Async<> run();
  Async<> beat();
  Async<> count();
  Async<> check_compaction();

  Store& store_;
  std::function<void(const EtcdError&)> on_outage_;
  std::promise<void> first_;
  std::atomic<bool> serving_ = false;
  std::atomic<i64> others_groups_ = 0;  // As counted, less `Store::groups_made`.
  std::atomic<i64> tasks_ = 0;
  bool checked_compaction_ = false;
};

}  // namespace convene::daemon::etcd
