#pragma once

#include <chrono>
#include <convene/remote/objects.hpp>
#include <stop_token>
#include <string_view>

namespace convene::remote {

/// convene::Cond. Local and remote waiters stand in one line.
///
/// A remote wait has no lock, so it misses a signal that comes before it reaches the daemon. To wait for a
/// state, use `Shared::wait`. A wait whose connection breaks returns, since it may have missed its signal.
class CONVENE_API Cond : public Handle {
 public:
  static Cond create(std::string_view name = {}, const Options& options = {});
  /// Without a `linger`, a new Cond stays until it is removed.
  static Cond open_or_create(std::string_view name, const Options& options = {});
  static Cond open(std::string_view name, const Options& options = {});

  /// Wakes the longest waiter, if there is one.
  void signal() const { wake(false); }
  /// Wakes all who wait now.
  void broadcast() const { wake(true); }

  /// A stop request throws `cancelled`.
  void wait(const std::stop_token& stop = {}) const { wait_by(detail::never, stop); }
  /// False at the timeout, which consumes no signal.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout,
                              const std::stop_token& stop = {}) const {
    return wait_by(detail::deadline_after(timeout), stop);
  }

 private:
  using Handle::Handle;
  static Cond make(std::string_view name, bool exist_ok, const Options& options);
  void wake(bool all) const;
  bool wait_by(detail::Deadline deadline, const std::stop_token& stop) const;
};

}  // namespace convene::remote
