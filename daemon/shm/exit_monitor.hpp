#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/base/runtime_directory.hpp"
#include "daemon/service/scheduler.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::daemon {

/// The DirectoryMonitor hears of a death only once the kernel has freed the process's memory. For the objects
/// whose waits end at the first death, this looks for processes that are still being freed: at each exit
/// alarm (see shm/owner/exit_alarm.hpp), and on a tick. It has a thread of its own.
class ExitMonitor {
 public:
  ExitMonitor(shm::Directory directory, const RuntimeDirectory& runtime);
  ExitMonitor(const ExitMonitor&) = delete;
  ExitMonitor& operator=(const ExitMonitor&) = delete;
  ~ExitMonitor();

  /// Looks after the object with this name and id from now on. An `id` of 0 ends that.
  void track(const std::string& name, std::uint64_t id);

 private:
  void run(const std::stop_token& stop);
  [[nodiscard]] bool await_alarm(Deadline until) const;
  void raise_alarm() const;

  const shm::Directory directory_;
  void* alarm_;

  std::mutex mutex_;
  std::condition_variable_any has_objects_;
  std::map<std::string, std::shared_ptr<shm::Object>> objects_;  // Visitors.
  bool has_new_ = false;
  std::jthread thread_;
};

}  // namespace convene::daemon
