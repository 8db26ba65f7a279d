#pragma once

// The driver for a thread that blocks.

#include <stop_token>

#include "shm/wait/spinner.hpp"
#include "shm/wait/wait.hpp"

namespace convene::shm {

/// All sleeping happens here. A sleeper also wakes on a slow tick to look for the dead and for a deleted
/// file, so that no wait depends on a daemon or on a ring. False at the deadline or a stop request. Throws
/// `removed`.
[[nodiscard]] bool sleep_through(Wait& wait, Deadline deadline, const std::stop_token& stop);

/// Spins, yields and then sleeps.
template <class AnyWait>
[[nodiscard]] bool block(AnyWait& wait, Deadline deadline, const std::stop_token& stop) {
  if (wait.glance()) return true;
  Spinner spinner(wait.object(), deadline, AnyWait::goal);
  return spinner.wait([&] { return wait.glance(); }) || sleep_through(wait, deadline, stop);
}

/// The same, but a stop request throws `cancelled`, so that false is a timeout.
template <class AnyWait>
[[nodiscard]] bool block_or_cancel(AnyWait& wait, Deadline deadline, const std::stop_token& stop) {
  if (block(wait, deadline, stop)) return true;
  if (stop.stop_requested()) throw_cancelled(wait.object().name());
  return false;
}

}  // namespace convene::shm
