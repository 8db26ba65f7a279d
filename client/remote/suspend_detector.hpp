#pragma once

#include <chrono>
#include <convene/remote/options.hpp>
#include <optional>

namespace convene::remote {

/// A daemon was serving a call that has been blocked for this long, since a cut link or a lost quorum ends a
/// call sooner.
inline constexpr std::chrono::seconds proof_of_service{15};

/// Notices that this process was stopped during a blocking call. Its connection may have broken at any time
/// meanwhile, and a daemon forgets a request id a minute after that. A later repeat would be taken for a new
/// call, and a wait could miss the end of its round.
class SuspendDetector {
 public:
  /// A process that has not run for this long was stopped.
  static constexpr std::chrono::seconds longest_gap{15};

  explicit SuspendDetector(detail::Deadline now) : awake_at_(now) {}

  /// Call before each attempt. False if the daemon may have forgotten the call.
  [[nodiscard]] bool may_attempt(detail::Deadline now) {
    note_awake(now);
    unbroken_since_ = now;
    return !stopped_at_ || now - *stopped_at_ < max_retry_for;
  }

  /// Call often while an attempt is blocked.
  void still_blocked(detail::Deadline now) {
    note_awake(now);
    if (now - unbroken_since_ >= proof_of_service) stopped_at_.reset();
  }

 private:
  void note_awake(detail::Deadline now) {
    if (now - awake_at_ > longest_gap) {
      stopped_at_ = stopped_at_.value_or(awake_at_);
      unbroken_since_ = now;
    }
    awake_at_ = now;
  }

  detail::Deadline awake_at_;
  detail::Deadline unbroken_since_{};
  std::optional<detail::Deadline> stopped_at_;  // Reset once a daemon has served the call again.
};

}  // namespace convene::remote
