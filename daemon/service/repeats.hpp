#pragma once

// The rules for request ids. A back end files a receipt together with each success, under the call's name
// and id. These rules say what a receipt that it finds there means for the call at hand.

#include "daemon/service/operation.hpp"

namespace convene::daemon {

/// How long a repeated call gets its first answer.
inline constexpr std::chrono::seconds receipt_lifetime{60};

/// See `PendingWait::refresh_receipt`.
inline constexpr std::chrono::seconds receipt_refresh_interval{10};

/// What every back end's receipt says about the call that left it.
struct EarlierCall {
  std::uint64_t fingerprint = 0;
  std::uint64_t object = 0;      ///< The id of the object that had the name then.
  bool made_or_removed = false;  ///< It made or removed that object.
  bool still_waiting = false;    ///< It is a Wait that has had no answer.
};

/// Whether `call` repeats `earlier`, and so gets its answer or resumes its wait. If not, it is a new call.
/// `object` is the id of the object that has the name now, or 0. Throws if the id was used for a different
/// call, or if the object of a wait has gone.
[[nodiscard]] bool is_repeat(const Call& call, const EarlierCall& earlier, std::uint64_t object);

}  // namespace convene::daemon
