#include "daemon/service/scheduler.hpp"

#include "shm/base/clock.hpp"

namespace convene::daemon {

Deadline Scheduler::after(std::chrono::nanoseconds length) const {
  return length == forever ? detail::never
                           : shm::saturating_sum(now().time_since_epoch().count(), length.count());
}

Scheduler::Timer Scheduler::at(Deadline time, std::function<void()> work) {
  if (time == detail::never) return {};
  return timers_.emplace(Timer{time, ++timers_made_}, std::move(work)).first->first;
}

void Scheduler::every(Clock::duration interval, std::function<void()> work) {
  at(now() + interval, [this, interval, work = std::move(work)] {
    every(interval, work);
    work();
  });
}

void Scheduler::in_slices(std::function<bool()> step) {
  for (const Deadline end = now() + slice; step();) {
    if (now() >= end) return post([this, rest = std::move(step)]() mutable { in_slices(std::move(rest)); });
  }
}

void Scheduler::enter(const std::function<void()>& work) {
  const std::scoped_lock lock(mutex_);
  const Deadline before = next_due();
  work();
  if (next_due() < before) wake();
}

void Scheduler::run_due() {
  const Deadline began = now();
  for (Deadline time = began; next_due() <= time && time < began + slice; time = now()) {
    timers_.extract(timers_.begin()).mapped()();
  }
}

}  // namespace convene::daemon
