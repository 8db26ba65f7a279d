#include "shm/owner/doorbell.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "shm/base/kinds.hpp"

namespace convene::shm {
namespace {

// A slot's `asleep` is 0, or 1 plus its sleeper's ticket, or this for a watcher, plus a daemon's seat.
constexpr u64 watcher = u64{1} << 63;

// glibc aborts on a semaphore whose sharing mode was overwritten. The mode follows the 8-byte counter.
bool is_intact(const sem_t& bell) {
  sem_t sound{};
  sem_init(&sound, 1, 0);
  return std::memcmp(reinterpret_cast<const char*>(&bell) + 8, reinterpret_cast<const char*>(&sound) + 8,
                     4) == 0;
}

bool wants_touch(const SeatedSegment& segment, u64 armed) {
  return (armed & watcher) != 0 && !segment.is_mine(armed & ~watcher);
}

void touch_file(const Segment& segment) {
  utimensat(AT_FDCWD, segment.path().c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

bool has_common_bell(const Segment& segment) { return info_of(segment.kind()).wakes_together; }

// A ring for one slot wakes the few sleepers that share this bit.
u32 bell_bit(u32 slot) { return u32{1} << slot % 32; }

void ring_common_bell(const Segment& segment, u32 bits) {
  ++segment.header().common_bell;
  syscall(SYS_futex, &segment.header().common_bell, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
}

// Rings at most `limit` sleepers behind `slot` whose tickets are below `version`, and not below `least`. One
// touch serves all watchers.
void ring_from(const SeatedSegment& segment, u32 slot, u64 version, u32 limit, u64 least = 0) {
  Header& header = segment.header();
  const u32 capacity = segment.capacity();
  bool touched = false;
  while (limit > 0 && slot < capacity && header.sleepers.load() != 0) {
    const u64 armed = segment.slot(++slot).asleep;
    if (!touched && wants_touch(segment, armed)) {
      touch_file(segment);
      touched = true;
    }
    if (armed - 1 >= version || armed - 1 < least || (armed & watcher) != 0) continue;
    header.last_woken.store(slot, std::memory_order_relaxed);  // A hint.
    if (dismiss(segment, slot, armed)) --limit;
  }
  if (slot == capacity) header.last_woken.store(slot, std::memory_order_relaxed);  // Spares helpers the tail.
}

}  // namespace

void install_doorbell(const SeatedSegment& segment, u32 slot) {
  disarm(segment, slot);
  sem_init(&segment.slot(slot).bell, 1, 0);
}

u32 arm(const SeatedSegment& segment, u32 slot, u64 ticket) {
  const u32 rings = segment.header().common_bell;
  ++segment.header().sleepers;
  segment.slot(slot).asleep = ticket + 1;
  return rings;
}

void arm_watcher(SeatedSegment& segment, u32 slot, Watching who) {
  segment.header().ever_watched = 1;
  arm(segment, slot, (watcher | (who == Watching::daemon ? segment.seat() : 0)) - 1);
}

bool disarm(const SeatedSegment& segment, u32 slot) {
  std::atomic<u64>& asleep = segment.slot(slot).asleep;
  if (asleep.load() == 0 || asleep.exchange(0) == 0) return false;
  --segment.header().sleepers;
  return true;
}

void sleep_on(const SeatedSegment& segment, u32 slot, u32 armed_at, Deadline until) {
  const timespec time = to_timespec(until.time_since_epoch());
  if (has_common_bell(segment)) {
    pthread_testcancel();  // A bare system call is no cancellation point.
    syscall(SYS_futex, &segment.header().common_bell, FUTEX_WAIT_BITSET, armed_at, &time, nullptr,
            bell_bit(slot));
    return;
  }
  sem_t& bell = segment.slot(slot).bell;
  if (!is_intact(bell)) segment.throw_corrupt("a semaphore was overwritten");
  sem_clockwait(&bell, CLOCK_MONOTONIC, &time);
}

bool ring(const SeatedSegment& segment, u32 slot) {
  const u64 armed = segment.slot(slot).asleep;
  if ((armed & watcher) == 0) return dismiss(segment, slot, armed);
  if (wants_touch(segment, armed)) touch_file(segment);
  return false;
}

bool dismiss(const SeatedSegment& segment, u32 slot, u64 armed) {
  Slot& sleeper = segment.slot(slot);
  if (armed == 0 || !sleeper.asleep.compare_exchange_strong(armed, 0)) return false;
  --segment.header().sleepers;
  if (has_common_bell(segment)) {
    ring_common_bell(segment, bell_bit(slot));
  } else if (is_intact(sleeper.bell)) {
    sem_post(&sleeper.bell);
  }
  return true;
}

void ring_all(const SeatedSegment& segment, u64 version) {
  if (segment.header().sleepers == 0) return;
  if (!has_common_bell(segment)) return ring_from(segment, 0, version, max_slots);
  ring_common_bell(segment, FUTEX_BITSET_MATCH_ANY);
  // For the watchers alone, since no ticket is below 0.
  if (segment.header().ever_watched != 0) ring_from(segment, 0, 0, max_slots);
}

void ring_ticket(const SeatedSegment& segment, u64 ticket, u32 limit) {
  ring_from(segment, 0, ticket + 1, limit, ticket);
}

void help_ring(const SeatedSegment& segment, u64 version) {
  constexpr u32 share = 64;  // Each of them helps in turn.
  ring_from(segment, segment.header().last_woken, version, share);
}

// A Poller may have thousands of watchers here, and one touch serves them all. The search for a sleeper among
// them is therefore cut short, and the next ring carries it on.
void ring_next(const SeatedSegment& segment) {
  constexpr u32 most_watchers = 64;
  Header& header = segment.header();
  const u32 capacity = segment.capacity();
  u32 slot = header.last_woken;
  u32 watchers = 0;
  for (u32 tried = 0; tried < capacity && watchers < most_watchers && header.sleepers.load() != 0; ++tried) {
    slot = slot < capacity ? slot + 1 : 1;
    const u64 armed = segment.slot(slot).asleep;
    if (armed == 0) continue;
    header.last_woken = slot;
    if (wants_touch(segment, armed) && watchers++ > 0) continue;
    if (ring(segment, slot)) return;
  }
}

}  // namespace convene::shm
