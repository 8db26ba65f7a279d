#pragma once

#include <chrono>
#include <convene/remote.hpp>
#include <optional>

namespace convene::remote {

/// A blocked call that has lasted this long was being served: a cut link, or a daemon without a quorum, ends
/// it sooner.
inline constexpr std::chrono::seconds proof_of_service{15};

/// Notices that a waiting process was stopped. Its connection may have broken at any time meanwhile, and a
/// daemon forgets a wait a minute after that, so a late repeat would silently begin a new one.
class Vigil {
 public:
  static constexpr std::chrono::seconds interval{5};

  explicit Vigil(detail::Deadline now) : awake_at_(now) {}

  /// Call before each attempt. False if the wait may have been forgotten.
  [[nodiscard]] bool may_attempt(detail::Deadline now) {
    note_awake(now);
    unbroken_since_ = now;
    return !stopped_at_ || now - *stopped_at_ < max_retry_for;
  }

  /// Call every `interval` while an attempt is blocked.
  void still_blocked(detail::Deadline now) {
    note_awake(now);
    if (now - unbroken_since_ >= proof_of_service) stopped_at_.reset();
  }

 private:
  void note_awake(detail::Deadline now) {
    if (now - awake_at_ > 3 * interval) {
      stopped_at_ = stopped_at_.value_or(awake_at_);
      unbroken_since_ = now;
    }
    awake_at_ = now;
  }

  detail::Deadline awake_at_;
  detail::Deadline unbroken_since_{};
  std::optional<detail::Deadline> stopped_at_;  // Unless the wait has been served since.
};

}  // namespace convene::remote
