#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/service/backend.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {

/// Answers `status` and `list` on a thread of its own, since they take as long as an object or a directory is
/// large, and neither calls nor recoveries should wait for that. It takes turns: all the statuses that are
/// queued, with one look for each name, and then one page.
class StatusWorker {
 public:
  /// Queued calls past these are `limit_reached`. A Wait that times out asks for a status.
  static constexpr std::size_t max_statuses = 131'072;
  static constexpr std::size_t max_pages = 1024;

  /// `before_look` runs on the worker's thread before an object is opened.
  StatusWorker(shm::Directory directory, std::function<void(const std::string& name)> before_look);

  void status(const Call& call, Reply<Status> reply);
  void list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply);

 private:
  template <class Value>
  struct Caller {
    detail::Deadline deadline;
    Reply<Value> reply;
  };
  struct PageJob {
    std::string after;
    std::size_t limit;
    Caller<Page> caller;
  };

  template <class Value, class Look>
  static void answer(const std::vector<Caller<Value>>& callers, Look look);
  void run(const std::stop_token& stop);
  [[nodiscard]] Status status_of(const std::string& name) const;
  [[nodiscard]] Page page(const std::string& after, std::size_t limit);

  const shm::Directory directory_;
  const std::function<void(const std::string&)> before_look_;
  std::mutex mutex_;
  std::condition_variable_any work_;
  std::map<std::string, std::vector<Caller<Status>>> statuses_;
  std::size_t status_callers_ = 0;
  std::deque<PageJob> pages_;
  // Sorted, and read no earlier than the first page of any listing under way, so it has all that lived then.
  std::vector<std::string> names_;
  std::jthread thread_;
};

}  // namespace convene::daemon
