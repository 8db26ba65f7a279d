#pragma once

#include <chrono>
#include <convene/remote/leaseholder.hpp>
#include <convene/remote/objects.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace convene::remote {

/// One slot of a Semaphore. It is given back by `release`, by its destructor, or at the end of its lease.
///
/// A holder that was frozen may still be at work when its slot is given to the next. Where that would do
/// harm, have the resource refuse a `token` lower than the highest that it has seen.
class CONVENE_API Permit : public Leaseholder {
 public:
  Permit() = default;

  /// Later calls do nothing. While no daemon answers, it keeps trying for as long as the lease may last.
  void release() noexcept { abandon(); }

  /// From 0 to one less than the semaphore's slots. No two holders have the same.
  [[nodiscard]] std::int64_t slot() const { return slot_; }
  /// Greater than that of every earlier permit of this semaphore, for fencing.
  [[nodiscard]] std::uint64_t token() const { return token_; }

  /// Throws `lease_expired` if the lease is lost, since the permit then keeps nobody out. It makes no call.
  void check() const;

 private:
  friend class Semaphore;
  Permit(std::shared_ptr<Lease> lease, std::int64_t slot, std::uint64_t token)
      : Leaseholder(std::move(lease)), slot_(slot), token_(token) {}

  std::int64_t slot_ = -1;
  std::uint64_t token_ = 0;
};

/// convene::Semaphore. Local and remote waiters are served in order of arrival.
///
///   auto gpus = convene::remote::Semaphore::open_or_create("gpus", 2, head);
///   convene::remote::Permit permit = gpus.acquire("train");
///   use_gpu(permit.slot(), permit.lost());
class CONVENE_API Semaphore : public Handle {
 public:
  /// `slots` is from 1 to `max_size`. Opening a semaphore that was made with another number is `wrong_kind`.
  static Semaphore create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open_or_create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open(std::string_view name, const Options& options = {});

  /// `label` names the holder in statuses. A stop request throws `cancelled`.
  [[nodiscard]] Permit acquire(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *acquire_by(label, detail::never, stop);
  }

  /// These return nothing, and take no slot, if none is free at once or in time.
  [[nodiscard]] std::optional<Permit> try_acquire(std::string_view label = {}) const {
    return acquire_by(label, {}, {});
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Permit> try_acquire_for(std::chrono::duration<Rep, Period> timeout,
                                                      std::string_view label = {},
                                                      const std::stop_token& stop = {}) const {
    return acquire_by(label, detail::deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] std::optional<Permit> try_acquire_until(std::chrono::time_point<Clock, Duration> time,
                                                        std::string_view label = {},
                                                        const std::stop_token& stop = {}) const {
    return acquire_by(label, detail::deadline_at(time), stop);
  }

  [[nodiscard]] std::int64_t slots() const { return slots_; }

 private:
  Semaphore(std::shared_ptr<Session> session, std::string name, std::int64_t slots)
      : Handle(std::move(session), std::move(name)), slots_(slots) {}
  static Semaphore make(std::string_view name, std::int64_t slots, bool exist_ok, const Options& options);
  [[nodiscard]] std::optional<Permit> acquire_by(std::string_view label, detail::Deadline deadline,
                                                 const std::stop_token& stop) const;

  std::int64_t slots_;
};

}  // namespace convene::remote
