#pragma once

#include <chrono>
#include <condition_variable>
#include <convene/objects.hpp>
#include <convene/wait_group.hpp>
#include <cstddef>
#include <stop_token>
#include <string_view>
#include <utility>

namespace convene {

/// Go's Cond between processes, shaped like `std::condition_variable_any`. Any lockable serves.
///
///   auto guard = counter.lock();
///   changed.wait(guard, [&] { return *guard > 100; });
///
/// There are no spurious wake-ups, and a wait that times out consumes no signal. If a waiter dies before it
/// has retaken its lock, its signal goes to the next one that was waiting when the signal was sent. A
/// predicate is also checked once a second, in case whoever made it true died before signalling.
///
/// A wait returns or throws with the lock held, unless it was unlocking or retaking the lock that threw.
class CONVENE_API Cond : public detail::Handle {
 public:
  static Cond create(std::string_view name = {}, const Options& options = {});
  static Cond open_or_create(std::string_view name, const Options& options = {});
  static Cond open(std::string_view name, const Options& options = {});

  /// Wakes the longest waiter, if there is one. Waits for nobody. If the caller dies inside, the signal was
  /// sent or not; it is never half sent.
  void signal() const;
  /// The same for all who wait now.
  void broadcast() const;
  /// How many living waiters are in line.
  [[nodiscard]] std::size_t waiters() const;

  template <class Lock>
  void wait(Lock& lock) const {
    wait_once(erase(lock), {}, detail::never, {});
  }

  template <class Lock, class Predicate>
  void wait(Lock& lock, Predicate ready) const {
    wait_by(lock, ready, detail::never, {});
  }

  template <class Lock, class Predicate>
  bool wait(Lock& lock, const std::stop_token& stop, Predicate ready) const {
    return wait_by(lock, ready, detail::never, stop);
  }

  template <class Lock, class Rep, class Period>
  std::cv_status wait_for(Lock& lock, std::chrono::duration<Rep, Period> timeout) const {
    return wait_once(erase(lock), {}, detail::deadline_after(timeout), {});
  }

  template <class Lock, class Rep, class Period, class Predicate>
  bool wait_for(Lock& lock, std::chrono::duration<Rep, Period> timeout, Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_after(timeout), {});
  }

  template <class Lock, class Rep, class Period, class Predicate>
  bool wait_for(Lock& lock, const std::stop_token& stop, std::chrono::duration<Rep, Period> timeout,
                Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_after(timeout), stop);
  }

  template <class Lock, class Clock, class Duration>
  std::cv_status wait_until(Lock& lock, std::chrono::time_point<Clock, Duration> time) const {
    return wait_once(erase(lock), {}, detail::deadline_at(time), {});
  }

  template <class Lock, class Clock, class Duration, class Predicate>
  bool wait_until(Lock& lock, std::chrono::time_point<Clock, Duration> time, Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_at(time), {});
  }

  template <class Lock, class Clock, class Duration, class Predicate>
  bool wait_until(Lock& lock, const std::stop_token& stop, std::chrono::time_point<Clock, Duration> time,
                  Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_at(time), stop);
  }

  /// These also watch `peers`. If the predicate is false and that group has a failure on record, they throw
  /// `TaskFailed` with the lock held, within 100 ms of a death. So a consumer learns that its producer has
  /// died.
  template <class Lock, class Predicate>
  void wait(Lock& lock, const WaitGroup& peers, Predicate ready) const {
    wait_by(lock, ready, detail::never, {}, &peers);
  }

  template <class Lock, class Predicate>
  bool wait(Lock& lock, const WaitGroup& peers, const std::stop_token& stop, Predicate ready) const {
    return wait_by(lock, ready, detail::never, stop, &peers);
  }

  template <class Lock, class Rep, class Period, class Predicate>
  bool wait_for(Lock& lock, const WaitGroup& peers, std::chrono::duration<Rep, Period> timeout,
                Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_after(timeout), {}, &peers);
  }

  template <class Lock, class Rep, class Period, class Predicate>
  bool wait_for(Lock& lock, const WaitGroup& peers, const std::stop_token& stop,
                std::chrono::duration<Rep, Period> timeout, Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_after(timeout), stop, &peers);
  }

  template <class Lock, class Clock, class Duration, class Predicate>
  bool wait_until(Lock& lock, const WaitGroup& peers, std::chrono::time_point<Clock, Duration> time,
                  Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_at(time), {}, &peers);
  }

  template <class Lock, class Clock, class Duration, class Predicate>
  bool wait_until(Lock& lock, const WaitGroup& peers, const std::stop_token& stop,
                  std::chrono::time_point<Clock, Duration> time, Predicate ready) const {
    return wait_by(lock, ready, detail::deadline_at(time), stop, &peers);
  }

 private:
  using Handle::Handle;

  // References to the caller's lock and predicate that need neither a template nor an allocation.
  struct AnyLock {
    void* self;
    void (*lock)(void*);
    void (*unlock)(void*);
  };
  struct AnyPredicate {
    void* self;
    bool (*holds)(void*);
  };

  template <class Lock>
  static AnyLock erase(Lock& lock) {
    return {const_cast<void*>(static_cast<const void*>(std::addressof(lock))),
            [](void* self) { static_cast<Lock*>(self)->lock(); },
            [](void* self) { static_cast<Lock*>(self)->unlock(); }};
  }

  template <class Lock, class Predicate>
  bool wait_by(Lock& lock, Predicate& ready, detail::Deadline deadline, const std::stop_token& stop,
               const WaitGroup* peers = nullptr) const {
    // Remembers a true answer, since a predicate may act on it, as one that pops a queue does.
    bool satisfied = false;
    auto check = [&] { return satisfied = satisfied || static_cast<bool>(ready()); };
    const AnyPredicate erased{&check, [](void* self) { return (*static_cast<decltype(check)*>(self))(); }};
    while (!check()) {
      if (wait_once(erase(lock), erased, deadline, stop, peers) == std::cv_status::timeout) return check();
    }
    return true;
  }

  std::cv_status wait_once(const AnyLock& lock, const AnyPredicate& ready, detail::Deadline deadline,
                           const std::stop_token& stop, const WaitGroup* peers = nullptr) const;
};

}  // namespace convene
