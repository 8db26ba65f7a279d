#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <chrono>
#include <convene/options.hpp>
#include <functional>
#include <memory>
#include <utility>

namespace convene::daemon {

/// The one thread that serves every call, over a completion queue whose tags are closures.
class EventLoop {
 public:
  using Step = std::function<void(bool ok)>;
  using Timer = std::shared_ptr<grpc::Alarm>;

  explicit EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue) : queue_(std::move(queue)) {}

  [[nodiscard]] grpc::ServerCompletionQueue* queue() const { return queue_.get(); }

  /// A tag for one gRPC operation. `step` runs on the loop when it completes.
  static void* tag(Step step) { return new Step(std::move(step)); }

  /// Runs `action` on the loop, unless the timer is cancelled first. Safe on any thread.
  Timer at(detail::Deadline time, std::function<void()> action) const {
    const auto now = detail::Clock::now();
    const gpr_timespec when = time <= now
                                  ? gpr_inf_past(GPR_CLOCK_MONOTONIC)
                                  : gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                                 gpr_time_from_nanos((time - now).count(), GPR_TIMESPAN));
    auto timer = std::make_shared<grpc::Alarm>();
    timer->Set(queue(), when, tag([timer, action = std::move(action)](bool due) {
                 if (due) action();
               }));
    return timer;
  }

  void post(std::function<void()> action) const { at({}, std::move(action)); }

  void run() {
    void* completed = nullptr;
    bool ok = false;
    while (running_ && queue_->Next(&completed, &ok)) {
      const std::unique_ptr<Step> step(static_cast<Step*>(completed));
      (*step)(ok);
    }
  }

  /// Makes `run` return between two steps. Safe on any thread.
  void stop() {
    post([this] { running_ = false; });
  }

 private:
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  bool running_ = true;
};

}  // namespace convene::daemon
