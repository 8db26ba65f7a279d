#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/backend.hpp"
#include "shm/directory.hpp"

namespace convene::daemon {

/// Answers `status` and `list` on a thread of its own, since they take as long as an object or a directory is
/// large, and neither calls nor recoveries should wait for that.
class Clerk {
 public:
  explicit Clerk(shm::Directory directory);

  void status(const Call& call, Reply<Status> reply);
  void list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply);

 private:
  template <class Value, class Look>
  void enqueue(const Call& call, Reply<Value> reply, Look look);
  void run(const std::stop_token& stop);
  [[nodiscard]] Status status_of(const std::string& name) const;
  [[nodiscard]] Page page(const std::string& after, std::size_t limit);

  const shm::Directory directory_;
  std::mutex mutex_;
  std::condition_variable_any work_;
  std::deque<std::function<void()>> jobs_;
  // Sorted, and read no earlier than the first page of any listing under way, so it has all that lived then.
  std::vector<std::string> names_;
  std::jthread thread_;
};

}  // namespace convene::daemon
