#pragma once

// Each slot has a process-shared semaphore as its doorbell. A ring only makes the sleeper look at the state,
// so a spare ring is harmless. If a process dies before it rings, the sleeper notices at its next tick.
//
// Posting a semaphore for each of many sleepers is slow, so the header also has one futex, the *common bell*,
// which one system call rings. In a kind that `wakes_together`, all sleep on that. On a group, older programs
// ring only semaphores. So the first to sleep there, the *relay*, uses its semaphore, and rings the common
// bell when it wakes. Those who come after it are its *followers*.

#include "shm/owner/seat.hpp"

namespace convene::shm {

/// Gives a slot that was just taken a fresh doorbell.
void install_doorbell(const SeatedSegment& segment, u32 slot);

/// Asks for rings, for one sleep. The caller then looks at the state once more: either it sees a change, or
/// the changer sees this.
class Doorbell {
 public:
  /// With `may_follow`, the sleep must be short: after the relay's death, an older program's ring is lost.
  Doorbell(const SeatedSegment& segment, u32 slot, u64 ticket, bool may_follow);
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;
  ~Doorbell();

  /// Returns at a ring, at `until`, or after a signal handler.
  void sleep(Deadline until) const;

 private:
  enum class Part { alone, relay, follower };
  [[nodiscard]] Part join_relay(u64 armed) const;

  const SeatedSegment& segment_;
  u32 slot_;
  u32 rings_;  // Of the common bell, before anything else was read.
  Part part_ = Part::alone;
};

/// Who watches a file through inotify in place of sleeping.
enum class Watching {
  daemon,  // Polls after its own changes, so only those of other processes touch the file.
  poller,
};

/// Asks for every ring until `disarm`, as a touch of the file, which inotify reports as IN_ATTRIB.
void arm_watcher(SeatedSegment& segment, u32 slot, Watching who);

/// Whether the slot was armed.
bool disarm(const SeatedSegment& segment, u32 slot);

/// Whether that woke a sleeper. A watcher may take its time, so it does not count. Never blocks.
bool ring(const SeatedSegment& segment, u32 slot);

/// Disarms the slot and wakes its sleeper, unless its `asleep` has changed since it was seen `armed`.
bool dismiss(const SeatedSegment& segment, u32 slot, u64 armed);

/// Rings everyone whose ticket is below `version`.
void ring_all(const SeatedSegment& segment, u64 version = ~u64{0});

/// Rings at most `limit` sleepers with just this ticket.
void ring_ticket(const SeatedSegment& segment, u64 ticket, u32 limit);

/// For a waiter that `ring_all` has woken, and that may have taken the ringer's core: carries on for it.
void help_ring(const SeatedSegment& segment, u64 version);

/// Rings one sleeper, each in turn.
void ring_next(const SeatedSegment& segment);

}  // namespace convene::shm
