#pragma once

#include "daemon/base/runtime_directory.hpp"
#include "shm/segment/file.hpp"

namespace convene::daemon {

/// Puts the deaths and failures of all processes into the log: the daemon's own recoveries at once, and the
/// rest from the pipe of shm/owner/daemon_log.hpp.
class EventLog {
 public:
  explicit EventLog(const RuntimeDirectory& runtime);

  /// Logs the lines that are in the pipe. Never blocks.
  void drain() const;

 private:
  shm::File pipe_;
};

}  // namespace convene::daemon
