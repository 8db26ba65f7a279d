#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/cli/object_client.hpp"

namespace convene::cli {

/// Keeps the `--timeout` of `wait` when a daemon is frozen: while it lives, it ends the process with
/// `exit_timeout` shortly after the timeout, whatever call the verb is stuck in. It does nothing in shared
/// memory. It is not for a lock or a task, where a timeout means "taken", which only a daemon can say.
class TimeoutGuard {
 public:
  /// Allows for `--appear-timeout` and for the search for a daemon, too.
  TimeoutGuard(const Request& request, const ObjectClient& client);

  /// The object is open, and `--timeout` counts from now.
  void restart();

 private:
  void watch(const std::stop_token& stop);

  const Request& request_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  detail::Deadline deadline_;
  std::jthread thread_;
};

/// Says that `--timeout` has passed, and who is outstanding. Returns the exit code.
int report_timeout(const Request& request, ObjectClient& client);

}  // namespace convene::cli
