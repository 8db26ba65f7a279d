#pragma once

// A yield to another waiter costs microseconds, and one to an unrelated busy process costs a whole time
// slice. So a waiter that loses its core to such a process bans yields for a while, for all who wait on that
// object.

#include "shm/base/clock.hpp"
#include "shm/segment/layout.hpp"

namespace convene::shm {

/// Records that a waiter runs on this core, so that other waiters do not take it for an unrelated process.
/// Returns how long ago one last did.
Clock::duration note_turn(Header& header, Deadline now);

[[nodiscard]] bool are_yields_banned(const Header& header, Deadline now);

/// Yields at the time `now`, and bans yields if an unrelated process got the core. Returns the time
/// afterwards.
[[nodiscard]] Deadline yield_warily(Header& header, Deadline now);

}  // namespace convene::shm
