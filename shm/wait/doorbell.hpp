#pragma once

// Each slot has a process-shared semaphore as its doorbell. State is the truth and a ring is only a reason to
// look at it, so a spare ring is harmless, and one that is lost with its ringer costs a sleeper one tick.

#include "shm/owner/object.hpp"

namespace convene::shm {

/// Gives a slot that was just taken a fresh doorbell.
void install_doorbell(const Object& object, u32 slot);

/// Asks for rings. The caller then looks at the state once more: either it sees a change, or the changer sees
/// this.
void arm(const Object& object, u32 slot, u64 ticket);

/// Asks for every ring until `disarm`, as a touch of the file.
void arm_watcher(Object& object, u32 slot);

/// Whether the slot was armed.
bool disarm(const Object& object, u32 slot);

/// Returns at a ring, at `until`, or after a signal handler.
void sleep_on(const Object& object, u32 slot, Deadline until);

/// Whether the slot was armed. Never blocks.
bool ring(const Object& object, u32 slot);

/// Disarms the slot and posts its semaphore, unless its `asleep` has changed since it was seen `armed`.
bool dismiss(const Object& object, u32 slot, u64 armed);

/// Rings everyone whose ticket is below `version`.
void ring_all(const Object& object, u64 version = ~u64{0});

/// For a waiter that `ring_all` has woken, and that may have taken the ringer's core: carries on for it.
void help_ring(const Object& object, u64 version);

/// Rings one sleeper, each in turn.
void ring_next(const Object& object);

}  // namespace convene::shm
