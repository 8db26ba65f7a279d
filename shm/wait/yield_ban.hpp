#pragma once

// A yield to a fellow waiter costs microseconds, and one to a busy stranger costs a whole time slice. So a
// waiter that loses its core to a stranger bans yields for a while, for all who wait on that object.

#include "shm/base/clock.hpp"
#include "shm/segment/layout.hpp"

namespace convene::shm {

/// Notes that a waiter runs on this core, so that it is not taken for a stranger. Returns how long ago one
/// last did.
Clock::duration note_turn(Header& header, Deadline now);

[[nodiscard]] bool are_yields_banned(const Header& header, Deadline now);

/// Yields at the time `now`, and bans yields if a stranger got the core. Returns the time afterwards.
[[nodiscard]] Deadline yield_warily(Header& header, Deadline now);

}  // namespace convene::shm
