#pragma once

// Recovery after the dead, for every kind. Blocked waiters run it on a tick and the daemon runs it the moment
// somebody leaves. It only probes and compares-and-swaps, so a recoverer may itself be stopped or killed.

#include <convene/status.hpp>
#include <vector>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// One thing that this caller, and no other, has recovered.
struct Recovery {
  enum class What { task, lease, waiter, signal, lock };
  What what;
  Holder who;
};
using Recoveries = std::vector<Recovery>;

enum class Search {
  blockers,  // Only those whom others may be waiting for.
  everyone,
};

Recoveries recover(Object& object, Search search);

/// Whether `recover` would find anything. Works for a reader.
[[nodiscard]] bool has_dead(Object& object);

/// Whether the seat of any slot is dead, among every `stride`th.
[[nodiscard]] bool has_dead_seats(Object& object, u32 stride = 1);

/// Brings the side cells up to date with the word.
void settle(Object& object);

enum class Urgency { routine, last_chance };

/// Recovers blockers unless somebody has just done so, which bounds the share of time spent on probing.
/// Returns whether it did.
bool patrol(Object& object, Urgency urgency);

/// Who occupies a slot. The caller checks afterwards that the slot's cell has not changed.
[[nodiscard]] Holder holder_of(const Object& object, u32 slot);

/// Who holds and who waits, as recorded: recover first.
[[nodiscard]] Status describe(Object& object);

}  // namespace convene::shm
