#pragma once

// The calls that are the same for a local class and its namesake in convene::remote. Both derive from these.

#include <chrono>
#include <concepts>
#include <convene/options.hpp>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace convene::detail {

template <class WaitGroup, class Task, class Options>
class GroupCalls {
  using Names = std::vector<std::string>;

 public:
  /// The first `count` is there before the name appears.
  static WaitGroup create(std::string_view name = {}, std::int64_t count = 0, const Options& options = {}) {
    return create(name, Names(), count, options);
  }
  static WaitGroup open_or_create(std::string_view name, std::int64_t count = 0,
                                  const Options& options = {}) {
    return open_or_create(name, Names(), count, options);
  }

  /// Each of the `members` is one unclaimed unit, which only a task with that label can take.
  static WaitGroup create(std::string_view name, const Names& members, const Options& options = {}) {
    return create(name, members, 0, options);
  }
  static WaitGroup open_or_create(std::string_view name, const Names& members, const Options& options = {}) {
    return open_or_create(name, members, 0, options);
  }

  /// The same with `count` anonymous units beside the members.
  static WaitGroup create(std::string_view name, const Names& members, std::int64_t count,
                          const Options& options) {
    return WaitGroup::make(Opening::create, name, members, count, options);
  }
  static WaitGroup open_or_create(std::string_view name, const Names& members, std::int64_t count,
                                  const Options& options) {
    return WaitGroup::make(Opening::open_or_create, name, members, count, options);
  }

  /// Takes over the member of that name or else one added unit, or throws `nothing_to_claim`. If that member
  /// has failed or died, this is a retry, and withdraws its failure. If the caller dies inside, the unit is
  /// still unclaimed or is a lost task.
  [[nodiscard]] Task claim(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *self().begin_by(Source::claim, label, never, stop);
  }

  /// These return nothing, and change nothing, if there is no room under the limit at once or in time.
  [[nodiscard]] std::optional<Task> try_start(std::string_view label = {}) const {
    return self().begin_by(Source::start, label, {}, {});
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Task> try_start_for(std::chrono::duration<Rep, Period> timeout,
                                                  std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    return self().begin_by(Source::start, label, deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Task> try_start_until(std::chrono::time_point<Clock, Duration> time,
                                                    std::string_view label = {},
                                                    const std::stop_token& stop = {}) const {
    return self().begin_by(Source::start, label, deadline_at(time), stop);
  }
  [[nodiscard]] std::optional<Task> try_claim(std::string_view label = {}) const {
    return self().begin_by(Source::claim, label, {}, {});
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Task> try_claim_for(std::chrono::duration<Rep, Period> timeout,
                                                  std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    return self().begin_by(Source::claim, label, deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Task> try_claim_until(std::chrono::time_point<Clock, Duration> time,
                                                    std::string_view label = {},
                                                    const std::stop_token& stop = {}) const {
    return self().begin_by(Source::claim, label, deadline_at(time), stop);
  }

  /// Blocks until the count is zero, even if the group is reused at once. With a failure on record it throws
  /// `TaskFailed` then; or sooner, if only unclaimed units are left and no task has run for 2 s. A waiter
  /// that dies affects nobody. A remote wait goes on if its connection breaks.
  void wait(const WaitOptions& how = {}) const { static_cast<void>(self().wait_by(never, how)); }

  /// False is a timeout. A remote one comes at most 2 s late if the daemon is stuck or out of reach.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout, const WaitOptions& how = {}) const {
    return self().wait_by(deadline_after(timeout), how);
  }

  template <class Clock, class Duration>
  [[nodiscard]] bool wait_until(std::chrono::time_point<Clock, Duration> time,
                                const WaitOptions& how = {}) const {
    return self().wait_by(deadline_at(time), how);
  }

 protected:
  enum class Source { start, claim };

 private:
  [[nodiscard]] const WaitGroup& self() const { return static_cast<const WaitGroup&>(*this); }
};

template <class Semaphore, class Permit>
class SemaphoreCalls {
 public:
  /// Takes that many `slots`, together or not at all. More than the semaphore has is `invalid_argument`, also
  /// if it shrinks during the wait. `label` names the holder in statuses. A stop request throws `cancelled`.
  [[nodiscard]] Permit acquire(std::integral auto slots, std::string_view label = {},
                               const std::stop_token& stop = {}) const {
    return *self().acquire_by(static_cast<std::int64_t>(slots), label, never, stop);
  }

  /// Takes them only if they are free, and no earlier waiter is owed them.
  [[nodiscard]] std::optional<Permit> try_acquire(std::integral auto slots,
                                                  std::string_view label = {}) const {
    return self().acquire_by(static_cast<std::int64_t>(slots), label, {}, {});
  }

  template <class Rep, class Period>
  [[nodiscard]] std::optional<Permit> try_acquire_for(std::chrono::duration<Rep, Period> timeout,
                                                      std::integral auto slots, std::string_view label = {},
                                                      const std::stop_token& stop = {}) const {
    return self().acquire_by(static_cast<std::int64_t>(slots), label, deadline_after(timeout), stop);
  }

  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Permit> try_acquire_until(std::chrono::time_point<Clock, Duration> time,
                                                        std::integral auto slots, std::string_view label = {},
                                                        const std::stop_token& stop = {}) const {
    return self().acquire_by(static_cast<std::int64_t>(slots), label, deadline_at(time), stop);
  }

  /// The same for one slot.
  [[nodiscard]] std::optional<Permit> try_acquire(std::string_view label = {}) const {
    return try_acquire(1, label);
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Permit> try_acquire_for(std::chrono::duration<Rep, Period> timeout,
                                                      std::string_view label = {},
                                                      const std::stop_token& stop = {}) const {
    return try_acquire_for(timeout, 1, label, stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Permit> try_acquire_until(std::chrono::time_point<Clock, Duration> time,
                                                        std::string_view label = {},
                                                        const std::stop_token& stop = {}) const {
    return try_acquire_until(time, 1, label, stop);
  }

 private:
  [[nodiscard]] const Semaphore& self() const { return static_cast<const Semaphore&>(*this); }
};

}  // namespace convene::detail
