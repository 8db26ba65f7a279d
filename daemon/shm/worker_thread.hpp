#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "daemon/service/backend.hpp"

namespace convene::daemon {

/// Does, in order, the work that takes as long as an object or a directory is large, so that neither calls
/// nor recoveries wait for it.
class WorkerThread {
 public:
  explicit WorkerThread(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// Runs `work()` on the thread without the scheduler's lock, and then `then(result)` with it.
  template <class Work, class Then>
  void submit(Work work, Then then) {
    const std::scoped_lock lock(mutex_);
    jobs_.emplace_back([this, work = std::move(work), then = std::move(then)] {
      auto result = result_of(work);
      scheduler_.enter([&] { then(std::move(result)); });
    });
    has_job_.notify_one();
  }

 private:
  void run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_job_.wait(lock, stop, [this] { return !jobs_.empty(); })) {
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
    }
  }

  Scheduler& scheduler_;
  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<std::function<void()>> jobs_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace convene::daemon
