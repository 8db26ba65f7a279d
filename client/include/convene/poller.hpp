#pragma once

#include <chrono>
#include <convene/barrier.hpp>
#include <convene/cond.hpp>
#include <convene/mutex.hpp>
#include <convene/queue.hpp>
#include <convene/semaphore.hpp>
#include <convene/shared.hpp>
#include <convene/wait_group.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

namespace convene {

namespace shm {
class WaitSet;
}

struct PollOptions {
  /// As in WaitOptions, for a wait on a group.
  bool fail_fast = false;
  /// A stop request, from any thread, ends the wait with `cancelled`.
  std::stop_token stop{};
  bool keep_going = false;
  /// When this has passed, the wait ends with `timed_out`. Zero only tries.
  std::chrono::nanoseconds timeout = forever;
  bool until_failure = false;
  /// Asked just before the wait would succeed. If it says yes, the wait takes nothing and ends with
  /// `cancelled`. For a caller that learns of a cancellation too late to request `stop`. It must not use the
  /// Poller.
  std::function<bool()> cancelled{};
};

/// A wait that a Poller has begun. Destroying it cancels the wait: its callback never runs, and it consumes
/// no signal, permit or lock. It may outlive its Poller.
class CONVENE_API Pending {
 public:
  Pending() = default;
  Pending(Pending&&) noexcept = default;
  Pending& operator=(Pending&& other) noexcept;
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() { cancel(); }

  /// Does nothing once the callback has begun.
  void cancel() noexcept;

 private:
  friend class Poller;
  Pending(std::weak_ptr<shm::WaitSet> waits, std::uint64_t id) : waits_(std::move(waits)), id_(id) {}

  std::weak_ptr<shm::WaitSet> waits_;
  std::uint64_t id_ = 0;
};

/// Waits that fit an event loop: one descriptor for any number of them, and no thread.
///
///   convene::Poller poller;
///   convene::Pending pending = poller.wait(group, [](std::exception_ptr error) { /* null is success */ });
///   // Whenever poller.fd() is readable:
///   poller.dispatch();
///
/// Each wait ends as its blocking form would. Its callback runs once, and only inside `dispatch`, and gets
/// what the blocking form would throw. A wait keeps its object open, so the handle need not outlive it.
///
/// One thread at a time may use a Poller and its Pendings. In a forked child it has a new descriptor, under
/// the same number, and none of the parent's waits.
class CONVENE_API Poller {
 public:
  using Callback = std::function<void(std::exception_ptr error)>;
  /// The result is empty if there is an error.
  template <class Result>
  using CallbackWith = std::function<void(std::exception_ptr error, Result result)>;

  Poller();
  Poller(Poller&&) noexcept = default;
  Poller& operator=(Poller&& other) noexcept;
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  /// Cancels its waits.
  ~Poller();

  /// Readable while `dispatch` may have something to do. It suits level- and edge-triggered loops.
  [[nodiscard]] int fd() const;

  /// Runs the callbacks of the waits that are over, and returns how many. Never blocks. A callback may begin
  /// and cancel waits; one that it begins ends in a later call. If it throws, the rest run in the next call.
  std::size_t dispatch();

  [[nodiscard]] Pending wait(const WaitGroup& group, Callback callback, const PollOptions& how = {});

  /// Takes its place in line at once, so call it under the lock, and then unlock. The callback runs without
  /// the lock. Give a timeout to look at the condition now and then, in case its writer dies before
  /// signalling.
  [[nodiscard]] Pending wait(const Cond& cond, Callback callback, const PollOptions& how = {});
  /// Also ends, with `TaskFailed`, when `peers` has a failure on record.
  [[nodiscard]] Pending wait(const Cond& cond, const WaitGroup& peers, Callback callback,
                             const PollOptions& how = {});

  /// Arrives at once, and the arrival stands whatever becomes of the wait. The callback gets the phase's
  /// number. Until the wait is over, `member` must not be used, moved or destroyed.
  [[nodiscard]] Pending arrive_and_wait(Member& member, CallbackWith<std::uint64_t> callback,
                                        const PollOptions& how = {});

  /// These take their place in line at once, and the slots or unit just before the callback.
  [[nodiscard]] Pending acquire(const Semaphore& semaphore, std::int64_t slots, std::string_view label,
                                CallbackWith<Permit> callback, const PollOptions& how = {});
  [[nodiscard]] Pending acquire(const Semaphore& semaphore, std::string_view label,
                                CallbackWith<Permit> callback, const PollOptions& how = {}) {
    return acquire(semaphore, 1, label, std::move(callback), how);
  }
  [[nodiscard]] Pending start(const WaitGroup& group, std::string_view label, CallbackWith<Task> callback,
                              const PollOptions& how = {});
  [[nodiscard]] Pending claim(const WaitGroup& group, std::string_view label, CallbackWith<Task> callback,
                              const PollOptions& how = {});

  /// Copies `data`, and puts it just before the callback. To keep two items in order, begin the second put in
  /// the first one's callback.
  [[nodiscard]] Pending put(const Queue& queue, std::string_view data, Callback callback,
                            const PollOptions& how = {});
  /// Takes the item just before the callback, which gets none at the end of the queue. `peers` is as in
  /// TakeOptions.
  [[nodiscard]] Pending take(const Queue& queue, std::string_view label,
                             CallbackWith<std::optional<Item>> callback, const PollOptions& how = {},
                             const WaitGroup* peers = nullptr);
  [[nodiscard]] Pending wait(const Queue& queue, Callback callback, const PollOptions& how = {});

  /// Unless there is an error, the callback holds the lock, and it or later code must unlock it.
  [[nodiscard]] Pending lock(const Mutex& mutex, Callback callback, const PollOptions& how = {});

  /// For a Shared or SharedBytes. The callback takes the error and a `std::optional` of the guard.
  template <class T, class Function>
  [[nodiscard]] Pending lock(const detail::ValueHandle<T>& shared, Function callback,
                             const PollOptions& how = {}) {
    using Guard = typename detail::ValueHandle<T>::Guard;
    return lock_value(
        shared,
        [callback = std::move(callback)](std::exception_ptr error, detail::ValueGuard* held) mutable {
          callback(std::move(error), held != nullptr ? std::optional(Guard(std::move(*held))) : std::nullopt);
        },
        how);
  }

 private:
  [[nodiscard]] Pending lock_value(const detail::Handle& shared, CallbackWith<detail::ValueGuard*> callback,
                                   const PollOptions& how);
  [[nodiscard]] const std::shared_ptr<shm::WaitSet>& waits() const;

  std::shared_ptr<shm::WaitSet> waits_;
};

}  // namespace convene
