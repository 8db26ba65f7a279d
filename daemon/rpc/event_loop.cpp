#include "daemon/rpc/event_loop.hpp"

#include "daemon/base/log.hpp"

namespace convene::daemon {

Async<> EventLoop::sleep(Clock::duration length) {
  Signal over;
  at(now() + length, [&over] { over.fire(true); });
  co_await over.fired();
}

void EventLoop::spawn(Async<> work) {
  const auto place = spawned_.emplace(spawned_.end());
  place->emplace(supervise(std::move(work), place));
  post([place] { (*place)->start(); });
}

Async<> EventLoop::supervise(Async<> work, std::list<std::optional<Async<>>>::iterator place) {
  try {
    co_await std::move(work);
  } catch (const std::exception& error) {
    log_error(error.what());
    flush_log();
    std::abort();  // A bug. A restart loses nothing, whereas going on would leave callers hanging.
  }
  post([this, place] { spawned_.erase(place); });
}

void EventLoop::wake() {
  if (std::exchange(alarm_is_set_, true)) return;
  alarm_.Set(queue(), grpc_time_after({}), tag([this](bool) { alarm_is_set_ = false; }));
}

// gRPC reads its sockets only while the queue is empty, and then one at a time. So after a long run of
// timers, which may have sent many answers, the loop empties the queue and goes on asking for half as long
// again.
void EventLoop::run() {
  mutex_.lock();
  for (;;) {
    const Deadline began = now();
    run_due();
    if (!running_) return;
    const Deadline ended = now();
    const Deadline ask_until = ended + std::min(ended - began, slice) / 2;
    const Deadline turn_end = ended + 5 * slice;
    for (bool more = true; more;) {
      const Deadline until = run_one_event() ? turn_end : ask_until;
      more = now() < until;
    }
  }
}

// False if a timer is due and no event is at hand.
bool EventLoop::run_one_event() {
  const gpr_timespec until = grpc_time_after(next_due() - now());
  void* completed = nullptr;
  bool ok = false;
  mutex_.unlock();
  const bool has_event = queue_->AsyncNext(&completed, &ok, until) == grpc::CompletionQueue::GOT_EVENT;
  mutex_.lock();
  if (has_event) static_cast<Tag*>(completed)->fire(ok);
  return has_event;
}

}  // namespace convene::daemon
