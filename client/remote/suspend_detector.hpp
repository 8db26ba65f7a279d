#pragma once

#include <optional>

#include "client/remote/boot_clock.hpp"
#include "client/remote/rules.hpp"

namespace convene::remote {

/// Notices that this process was stopped, or its host suspended, during a blocking call. Its connection may
/// have broken at any time meanwhile, and a daemon forgets a request id a minute after that. A later repeat
/// would be taken for a new call, and a wait could miss the end of its round.
class SuspendDetector {
 public:
  explicit SuspendDetector(BootTime now) : awake_at_(now) {}

  /// Call before each attempt. False if the daemon may have forgotten the call.
  [[nodiscard]] bool may_attempt(BootTime now) {
    note_awake(now);
    unbroken_since_ = now;
    return !stopped_at_ || now - *stopped_at_ < max_retry;
  }

  /// Call often while an attempt is blocked.
  void still_blocked(BootTime now) {
    note_awake(now);
    if (now - unbroken_since_ >= link_check) stopped_at_.reset();
  }

 private:
  void note_awake(BootTime now) {
    if (now - awake_at_ > stop_gap) {
      stopped_at_ = stopped_at_.value_or(awake_at_);
      unbroken_since_ = now;
    }
    awake_at_ = now;
  }

  BootTime awake_at_;
  BootTime unbroken_since_{};
  std::optional<BootTime> stopped_at_;  // Reset once a daemon has served the call again.
};

}  // namespace convene::remote
