#pragma once

#include <chrono>
#include <convene/objects.hpp>
#include <functional>
#include <optional>
#include <stop_token>
#include <string_view>
#include <utility>

namespace convene {

/// A TimedLockable for memory that you manage. It is not recursive, and any thread of the holding process
/// may unlock it. No running locker starves.
///
/// If the holder dies, every attempt to lock throws `owner_died`, naming it, until `repair` has succeeded.
class CONVENE_API Mutex : public detail::Handle {
 public:
  static Mutex create(std::string_view name = {}, const Options& options = {});
  static Mutex open_or_create(std::string_view name, const Options& options = {});
  static Mutex open(std::string_view name, const Options& options = {});

  /// A caller that dies while it waits affects nobody.
  void lock() const { static_cast<void>(lock_by(detail::never, nullptr)); }
  /// Here and in the timed forms, a stop request throws `cancelled`.
  void lock(const std::stop_token& stop) const { static_cast<void>(lock_by(detail::never, &stop)); }
  [[nodiscard]] bool try_lock() const { return lock_by(detail::Deadline{}, nullptr); }

  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> timeout,
                                  const std::stop_token& stop = {}) const {
    return lock_by(detail::deadline_after(timeout), &stop);
  }

  template <class Clock, class Duration>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Duration> time,
                                    const std::stop_token& stop = {}) const {
    return lock_by(detail::deadline_at(time), &stop);
  }

  /// Throws `not_owner`, and changes nothing, unless this process holds the lock. In a child that was forked
  /// while its parent held the lock, that one unlock does nothing.
  void unlock() const;

  /// Takes the lock, runs `fn` if a holder has died, and unlocks. Returns false, without running `fn`, if the
  /// mutex needs no repair, as when another process was first. If `fn` throws or the caller dies inside,
  /// the mutex still needs repair.
  template <class Function>
  bool repair(Function&& fn) const {
    return *repair_by([&fn] { std::forward<Function>(fn)(); }, detail::never);
  }

  /// The same, but it returns nothing if it cannot take the lock in time.
  template <class Rep, class Period, class Function>
  [[nodiscard]] std::optional<bool> try_repair_for(std::chrono::duration<Rep, Period> timeout,
                                                   Function&& fn) const {
    return repair_by([&fn] { std::forward<Function>(fn)(); }, detail::deadline_after(timeout));
  }

 private:
  using Handle::Handle;
  [[nodiscard]] bool lock_by(detail::Deadline deadline, const std::stop_token* stop) const;
  std::optional<bool> repair_by(const std::function<void()>& fn, detail::Deadline deadline) const;
};

}  // namespace convene
