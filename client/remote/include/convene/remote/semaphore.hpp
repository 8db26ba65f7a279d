#pragma once

#include <chrono>
#include <convene/calls.hpp>
#include <convene/remote/leaseholder.hpp>
#include <convene/remote/objects.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convene::remote {

/// One or more slots of a Semaphore. They are given back by `release`, by its destructor, or at the end of
/// its lease.
///
/// A holder that was frozen may still be at work when its slot is given to the next. Where that would do
/// harm, have the resource refuse a `token` lower than the highest that it has seen.
class CONVENE_API Permit : public Leaseholder {
 public:
  Permit() = default;

  /// Later calls do nothing. While no daemon answers, it keeps trying for as long as the lease may last.
  void release() noexcept { abandon(); }

  /// In rising order, from 0 to one less than the semaphore's slots. No two holders have the same.
  [[nodiscard]] std::vector<std::int64_t> slots() const { return slots_; }
  /// The first of those.
  [[nodiscard]] std::int64_t slot() const { return slots_.empty() ? -1 : slots_.front(); }
  /// Greater than that of every earlier permit under this name, for fencing.
  [[nodiscard]] std::uint64_t token() const { return token_; }

  /// Throws `lease_expired` if the lease is lost, since the permit then keeps nobody out. It makes no call.
  void check() const;

 private:
  friend class Semaphore;
  Permit(std::shared_ptr<Lease> lease, std::vector<std::int64_t> slots, std::uint64_t token)
      : Leaseholder(std::move(lease)), slots_(std::move(slots)), token_(token) {}

  std::vector<std::int64_t> slots_;
  std::uint64_t token_ = 0;
};

/// convene::Semaphore. Local and remote waiters are served in order of arrival.
///
///   auto gpus = convene::remote::Semaphore::open_or_create("gpus", 2, head);
///   convene::remote::Permit permit = gpus.acquire("train");
///   use_gpu(permit.slot(), permit.lost());
class CONVENE_API Semaphore : public Handle, public detail::SemaphoreCalls<Semaphore, Permit> {
 public:
  /// `slots` is from 1 to `max_size`. Opening a semaphore is `wrong_kind` unless it has that number, or was
  /// made with it.
  static Semaphore create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open_or_create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open(std::string_view name, const Options& options = {});

  /// Takes one slot. The other forms are in convene/calls.hpp.
  [[nodiscard]] Permit acquire(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return acquire(1, label, stop);
  }
  using SemaphoreCalls::acquire;

  /// Asks the daemon, since anybody may have resized it.
  [[nodiscard]] std::int64_t slots() const { return status().size; }
  /// No holder is disturbed: after shrinking, nobody enters until there is room.
  void resize(std::int64_t slots) const;

 private:
  using Handle::Handle;
  friend SemaphoreCalls;
  static Semaphore make(std::string_view name, std::int64_t slots, bool exist_ok, const Options& options);
  [[nodiscard]] std::optional<Permit> acquire_by(std::int64_t slots, std::string_view label,
                                                 detail::Deadline deadline,
                                                 const std::stop_token& stop) const;
};

}  // namespace convene::remote
