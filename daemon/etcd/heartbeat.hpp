#pragma once

#include "daemon/etcd/store.hpp"

namespace convene::daemon::etcd {

/// Decides whether the daemon is serving: etcd has a quorum, takes writes, and delivers watches. It asks each
/// second, which also moves the client off a member that has failed. Logs etcd's troubles, renews the
/// daemon's own leases, and counts what is stored.
class Heartbeat {
 public:
  /// `on_outage` runs after each beat that fails, also when the daemon's leases have run out.
  Heartbeat(Store& store, std::function<void(const EtcdError&)> on_outage);

  [[nodiscard]] Vitals vitals() const;

 private:
  Async<> run();
  Async<> beat();
  Async<> probe_write();
  Async<> count();
  Async<> check_compaction();
  void log_once(const EtcdError& error);

  Store& store_;
  std::function<void(const EtcdError&)> on_outage_;
  bool serving_ = false;
  i64 others_groups_ = 0;  // As counted, less `Store::groups_made`.
  i64 tasks_ = 0;
  Deadline next_write_probe_{};
  std::string logged_;  // The last error that was logged.
  bool checked_compaction_ = false;
};

}  // namespace convene::daemon::etcd
