#include "daemon/etcd/event_loop.hpp"

#include <grpc/support/time.h>

#include "daemon/process/report.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::chrono::seconds longest_turn{5};

gpr_timespec from_now(Clock::duration length) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(length.count(), GPR_TIMESPAN));
}

}  // namespace

EventLoop::Context::Context(EventLoop& loop) : loop_(loop) {
  AddMetadata("hasleader", "true");
  loop_.contexts_.insert(this);
}

void EventLoop::Context::time_out_after(Clock::duration length) { set_deadline(from_now(length)); }

void EventLoop::start() {
  thread_ = std::thread([this] { run(); });
}

void EventLoop::stop() {
  post([this] { stopping_ = true; });
  thread_.join();
  for (Context* context : contexts_) context->TryCancel();
  queue_.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_.Next(&tag, &ok)) {
  }
  spawned_.clear();
}

void EventLoop::post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  if (posted_.empty()) doorbell_.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &doorbell_);
  posted_.push_back(std::move(work));
}

bool EventLoop::turning() const { return Clock::now() - last_turn_.load() < longest_turn; }

EventLoop::Timer EventLoop::at(Deadline time, std::function<void()> work) {
  return timers_.emplace(Timer{time, ++timers_made_}, std::move(work)).first->first;
}

Async<> EventLoop::sleep(Clock::duration length) {
  Signal over;
  at(Clock::now() + length, [&over] { over.fire(true); });
  co_await over.fired();
}

void EventLoop::spawn(Async<> work) {
  const auto place = spawned_.emplace(spawned_.end());
  place->emplace(supervise(std::move(work), place));
  at({}, [place] { (*place)->start(); });
}

Async<> EventLoop::supervise(Async<> work, std::list<std::optional<Async<>>>::iterator place) {
  try {
    co_await std::move(work);
  } catch (const std::exception& error) {
    log_error(error.what());
    flush_log();
    std::abort();  // A bug. A restart loses nothing, whereas going on would leave callers hanging.
  }
  at({}, [this, place] { spawned_.erase(place); });
}

void EventLoop::run() {
  while (!stopping_) {
    const Deadline now = Clock::now();
    last_turn_ = now;
    Clock::duration idle = std::chrono::seconds(1);
    if (!timers_.empty()) idle = std::min(idle, timers_.begin()->first.first - now);
    void* tag = nullptr;
    bool ok = false;
    if (idle <= Clock::duration::zero()) {
      timers_.extract(timers_.begin()).mapped()();
    } else if (queue_.AsyncNext(&tag, &ok, from_now(idle)) != grpc::CompletionQueue::GOT_EVENT) {
      continue;
    } else if (tag == &doorbell_) {
      run_posted();
    } else {
      static_cast<Signal*>(tag)->fire(ok);
    }
  }
}

void EventLoop::run_posted() {
  std::vector<std::function<void()>> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(posted_);
  }
  for (const auto& work : batch) work();
}

}  // namespace convene::daemon::etcd
