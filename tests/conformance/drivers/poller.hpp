#pragma once

// The library on shared memory, with every wait going through a Poller that the calling thread runs.

#include <poll.h>

#include <convene/convene.hpp>

#include "tests/conformance/drivers/local.hpp"

namespace convene::test::conformance {

/// Runs the wait that `begin(poller, callback)` begins. Returns its result, or nothing at a timeout.
template <class Result, class Begin>
std::optional<Result> run_wait(Begin begin) {
  thread_local Poller poller;
  std::optional<Result> result;
  std::exception_ptr error;
  const Pending pending = begin(poller, [&](std::exception_ptr given, auto... values) {
    error = std::move(given);
    result.emplace(std::move(values)...);
  });
  for (pollfd readable{poller.fd(), POLLIN, 0}; !result; poller.dispatch()) {
    if (poll(&readable, 1, static_cast<int>(std::chrono::milliseconds(patience).count())) == 0) {
      throw std::runtime_error("the poller's descriptor never became readable");
    }
  }
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Error& thrown) {
    if (thrown.errc() != Errc::timed_out) throw;
    return std::nullopt;
  }
  return result;
}

inline std::chrono::nanoseconds left_until(detail::Deadline deadline) {
  if (deadline == detail::never) return forever;
  return deadline == detail::Deadline{} ? std::chrono::nanoseconds{} : deadline - detail::Clock::now();
}
inline std::chrono::nanoseconds left_of(auto timeout) { return left_until(detail::deadline_after(timeout)); }
inline std::chrono::nanoseconds left_at(auto time) { return left_until(detail::deadline_at(time)); }

/// A handle that converts from the library's, so that the library's factories can make it.
template <class Self, class Handle>
struct Polled : Handle {
  explicit Polled(Handle handle) : Handle(std::move(handle)) {}

  static Self create(std::string_view name = {}, std::int64_t size = {}, const Options& options = {}) {
    return Self(Handle::create(name, size, options));
  }
  static Self open_or_create(std::string_view name, std::int64_t size = {}, const Options& options = {}) {
    return Self(Handle::open_or_create(name, size, options));
  }
  static Self create(std::string_view name, const std::vector<std::string>& members,
                     const Options& options = {}) {
    return Self(Handle::create(name, members, options));
  }
  static Self open_or_create(std::string_view name, const std::vector<std::string>& members,
                             const Options& options = {}) {
    return Self(Handle::open_or_create(name, members, options));
  }
  static Self create(std::string_view name, const std::vector<std::string>& members, std::int64_t size,
                     const Options& options) {
    return Self(Handle::create(name, members, size, options));
  }
  static Self open(std::string_view name, const Options& options = {}) {
    return Self(Handle::open(name, options));
  }
};

struct WaitGroup : Polled<WaitGroup, convene::WaitGroup> {
  using Polled::Polled;

  void wait(const WaitOptions& how = {}) const { static_cast<void>(wait_for(forever, how)); }
  [[nodiscard]] bool wait_until(auto time, const WaitOptions& how = {}) const {
    return wait_for(left_at(time), how);
  }
  [[nodiscard]] bool wait_for(auto timeout, const WaitOptions& how = {}) const {
    const PollOptions polled{how.fail_fast, how.stop, how.keep_going, left_of(timeout), how.until_failure};
    return run_wait<bool>([&](Poller& poller, auto callback) { return poller.wait(*this, callback, polled); })
        .has_value();
  }

  [[nodiscard]] Task start(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *try_start_for(forever, label, stop);
  }
  [[nodiscard]] std::optional<Task> try_start(std::string_view label = {}) const {
    return try_start_for(std::chrono::seconds(0), label);
  }
  [[nodiscard]] std::optional<Task> try_start_for(auto timeout, std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    const PollOptions how{.stop = stop, .timeout = left_of(timeout)};
    return run_wait<Task>(
        [&](Poller& poller, auto callback) { return poller.start(*this, label, callback, how); });
  }

  [[nodiscard]] Task claim(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *try_claim_for(forever, label, stop);
  }
  [[nodiscard]] std::optional<Task> try_claim(std::string_view label = {}) const {
    return try_claim_for(std::chrono::seconds(0), label);
  }
  [[nodiscard]] std::optional<Task> try_claim_for(auto timeout, std::string_view label = {},
                                                  const std::stop_token& stop = {}) const {
    const PollOptions how{.stop = stop, .timeout = left_of(timeout)};
    return run_wait<Task>(
        [&](Poller& poller, auto callback) { return poller.claim(*this, label, callback, how); });
  }
};

struct Semaphore : Polled<Semaphore, convene::Semaphore> {
  using Polled::Polled;

  template <class... Rest>
  [[nodiscard]] Permit acquire(const Rest&... rest) const {
    return *try_acquire_for(forever, rest...);
  }
  template <class... Rest>
  [[nodiscard]] std::optional<Permit> try_acquire(const Rest&... rest) const {
    return try_acquire_for(std::chrono::seconds(0), rest...);
  }
  template <class... Rest>
  [[nodiscard]] std::optional<Permit> try_acquire_until(auto time, const Rest&... rest) const {
    return try_acquire_for(left_at(time), rest...);
  }
  [[nodiscard]] std::optional<Permit> try_acquire_for(auto timeout, std::string_view label = {},
                                                      const std::stop_token& stop = {}) const {
    return try_acquire_for(timeout, 1, label, stop);
  }
  [[nodiscard]] std::optional<Permit> try_acquire_for(auto timeout, std::integral auto slots,
                                                      std::string_view label = {},
                                                      const std::stop_token& stop = {}) const {
    const PollOptions how{.stop = stop, .timeout = left_of(timeout)};
    return run_wait<Permit>([&](Poller& poller, auto callback) {
      return poller.acquire(*this, static_cast<std::int64_t>(slots), label, callback, how);
    });
  }
};

struct Member : convene::Member {
  std::uint64_t arrive_and_wait(const std::stop_token& stop = {}) { return *arrive(forever, stop); }
  [[nodiscard]] bool arrive_and_wait_for(auto timeout, const std::stop_token& stop = {}) {
    return arrive(left_of(timeout), stop).has_value();
  }
  [[nodiscard]] bool arrive_and_wait_until(auto time, const std::stop_token& stop = {}) {
    return arrive(left_at(time), stop).has_value();
  }

 private:
  std::optional<std::uint64_t> arrive(std::chrono::nanoseconds timeout, const std::stop_token& stop) {
    const PollOptions how{.stop = stop, .timeout = timeout};
    return run_wait<std::uint64_t>(
        [&](Poller& poller, auto callback) { return poller.arrive_and_wait(*this, callback, how); });
  }
};

struct Barrier : Polled<Barrier, convene::Barrier> {
  using Polled::Polled;

  [[nodiscard]] Member join(std::string_view label = {}) const { return {convene::Barrier::join(label)}; }
};

}  // namespace convene::test::conformance
