#pragma once

#include "daemon/etcd/store.hpp"

namespace convene::daemon::etcd {

/// Finds the records under `Keys::held` whose lease has run out. It scans them once, and then watches for the
/// deletion of lease keys.
class Reaper {
 public:
  /// `on_suspect` gets the key of a record that may have no lease key.
  Reaper(Store& store, std::function<void(const std::string&)> on_suspect);

 private:
  Async<> scan();
  void on_deletions(const api::WatchResponse& response) const;

  Store& store_;
  std::function<void(const std::string&)> on_suspect_;
};

/// The records among sorted entries under `Keys::held` that are not followed by their lease key.
std::vector<std::string> without_lease_key(const api::RangeResponse& held);

}  // namespace convene::daemon::etcd
