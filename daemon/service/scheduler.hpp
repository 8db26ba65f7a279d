#pragma once

#include <convene/options.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace convene::daemon {

using detail::Clock;
using detail::Deadline;

/// The clock, the timers and the one lock of everything that serves calls. The event loop holds the lock
/// while it runs a step, and other threads take it with `enter`, so none of that code locks for itself. A
/// test overrides `now` and calls `run_due`.
class Scheduler {
 public:
  using Timer = std::pair<Deadline, std::uint64_t>;

  /// How long one piece of work may keep others waiting.
  static constexpr Clock::duration slice = std::chrono::milliseconds(1);

  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  [[nodiscard]] virtual Deadline now() const { return Clock::now(); }
  /// Saturates at `never`.
  [[nodiscard]] Deadline after(std::chrono::nanoseconds length) const;

  Timer at(Deadline time, std::function<void()> work);
  void cancel(const Timer& timer) { timers_.erase(timer); }
  void post(std::function<void()> work) { at(now(), std::move(work)); }
  /// First after one interval, and never more often.
  void every(Clock::duration interval, std::function<void()> work);

  /// Calls `step` until it returns false: at once for one slice, and then in turns with all other work. Work
  /// that grows with the number of callers or leases goes through here.
  void in_slices(std::function<bool()> step);

  /// Calls `visit` with each item, in slices.
  template <class Item, class Visit>
  void for_each(std::vector<Item> items, Visit visit) {
    if (items.empty()) return;
    in_slices([items = std::move(items), visit = std::move(visit), next = std::size_t{0}]() mutable {
      visit(items[next]);
      return ++next < items.size();
    });
  }

  /// The same with each name that `map` has now. The map may change meanwhile.
  template <class Map, class Visit>
  void for_each_key(const Map& map, Visit visit) {
    std::vector<std::string> keys;
    keys.reserve(map.size());
    for (const auto& entry : map) keys.push_back(entry.first);
    for_each(std::move(keys), std::move(visit));
  }

  /// Runs `work` on the calling thread, under the lock. That spares a waiter the hop to the loop's thread.
  void enter(const std::function<void()>& work);

  /// Runs the timers that are due, for about one slice.
  void run_due();
  [[nodiscard]] Deadline next_due() const {
    return timers_.empty() ? detail::never : timers_.begin()->first.first;
  }

 protected:
  /// Called under the lock when `enter` has set a timer that is now the first.
  virtual void wake() {}

  std::mutex mutex_;

 private:
  std::map<Timer, std::function<void()>> timers_;
  std::uint64_t timers_made_ = 0;
};

}  // namespace convene::daemon
