#pragma once

#include <grpc/support/time.h>
#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <list>
#include <memory>

#include "daemon/rpc/async.hpp"
#include "daemon/service/scheduler.hpp"

namespace convene::daemon {

/// On the monotonic clock.
inline gpr_timespec grpc_time_after(Clock::duration length) {
  if (length <= Clock::duration::zero()) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(length.count(), GPR_TIMESPAN));
}

/// The thread that serves every call, and talks to etcd. It takes turns between the timers and one completion
/// queue.
class EventLoop final : public Scheduler {
 public:
  explicit EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue) : queue_(std::move(queue)) {}

  [[nodiscard]] grpc::ServerCompletionQueue* queue() const { return queue_.get(); }

  /// A tag for one gRPC operation. `step(ok)` runs when it completes.
  template <class Step>
  static Tag* tag(Step step) {
    struct Once final : Tag {
      explicit Once(Step to_run) : step(std::move(to_run)) {}
      void fire(bool ok) override {
        const std::unique_ptr<Once> self(this);
        step(ok);
      }
      Step step;
    };
    return new Once(std::move(step));
  }

  Async<> sleep(Clock::duration length);
  /// Runs a coroutine in the background. It starts once the caller has returned to the loop.
  void spawn(Async<> work);

  /// Keeps the lock when it returns or throws, so nothing is served from then on.
  void run();
  /// Makes `run` return between two steps. For other threads.
  void stop() {
    enter([this] { post([this] { running_ = false; }); });
  }

 private:
  void wake() override;
  bool run_one_event();
  Async<> supervise(Async<> work, std::list<std::optional<Async<>>>::iterator place);

  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::list<std::optional<Async<>>> spawned_;
  grpc::Alarm alarm_;
  bool alarm_is_set_ = false;
  bool running_ = true;
};

}  // namespace convene::daemon
