#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <atomic>
#include <convene/options.hpp>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_set>
#include <vector>

#include "daemon/etcd/async.hpp"

namespace convene::daemon::etcd {

using detail::Clock;
using detail::Deadline;

/// The one thread of the back end. All state lives on it, so nothing else locks. Only `post`, `turning` and
/// `stop` are for other threads.
class EventLoop {
 public:
  using Timer = std::pair<Deadline, std::uint64_t>;

  /// The context of one call to etcd. A member that has no leader refuses it instead of letting it hang.
  class Context : public grpc::ClientContext {
   public:
    explicit Context(EventLoop& loop);
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;
    ~Context() { loop_.contexts_.erase(this); }

    void time_out_after(Clock::duration length);

   private:
    EventLoop& loop_;
  };

  void start();
  /// Ends the thread, then cancels every call and destroys every coroutine.
  void stop();
  void post(std::function<void()> work);
  [[nodiscard]] bool turning() const;

  Timer at(Deadline time, std::function<void()> work);
  void cancel(const Timer& timer) { timers_.erase(timer); }
  Async<> sleep(Clock::duration length);
  /// Runs a coroutine in the background. It starts once the caller has returned to the loop.
  void spawn(Async<> work);

  grpc::CompletionQueue* queue() { return &queue_; }

 private:
  void run();
  void run_posted();
  Async<> supervise(Async<> work, std::list<std::optional<Async<>>>::iterator place);

  grpc::CompletionQueue queue_;
  std::unordered_set<Context*> contexts_;
  std::map<Timer, std::function<void()>> timers_;
  std::uint64_t timers_made_ = 0;
  std::list<std::optional<Async<>>> spawned_;
  bool stopping_ = false;
  std::atomic<Deadline> last_turn_ = Clock::now();

  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;  // While it is not empty, the doorbell is ringing.
  grpc::Alarm doorbell_;
  std::thread thread_;
};

}  // namespace convene::daemon::etcd
