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

// A slot's `asleep` is 0, or 1 plus its sleeper's ticket, or one of these.
constexpr u64 watcher = u64{1} << 63;  // Plus the seat, for a daemon.
constexpr u64 follower = u64{1} << 62;

// The header's `relay`, which is 0 while there is none.
using RelaySlot = Bits<0, 16>;
using Followers = Bits<16, 16>;
// One call wakes them one after another. In a larger crowd it is quicker that those who wake post semaphores.
constexpr u32 most_followers = 24;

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

void wake_followers(const Segment& segment) {
  std::atomic<u32>& relay = segment.header().relay;
  if (relay.load() != 0 && Followers::get(relay.exchange(0)) != 0)
    ring_common_bell(segment, FUTEX_BITSET_MATCH_ANY);
}

void arm(const SeatedSegment& segment, u32 slot, u64 asleep) {
  ++segment.header().sleepers;
  segment.slot(slot).asleep = asleep;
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
    if (armed - 1 >= version || armed - 1 < least || (armed & (watcher | follower)) != 0) continue;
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

Doorbell::Doorbell(const SeatedSegment& segment, u32 slot, u64 ticket, bool may_follow)
    : segment_(segment), slot_(slot), rings_(segment.header().common_bell) {
  arm(segment, slot, ticket + 1);  // First, so that nobody follows a relay that cannot be rung yet.
  if (may_follow) part_ = join_relay(ticket + 1);
}

// One that is rung before it can mark itself as a follower stays alone, and finds its semaphore posted.
Doorbell::Part Doorbell::join_relay(u64 armed) const {
  std::atomic<u32>& relay = segment_.header().relay;
  for (u32 seen = relay; Followers::get(seen) < most_followers;) {
    if (!relay.compare_exchange_weak(seen, seen == 0 ? slot_ : seen + u32{Followers::put(1)})) continue;
    if (seen == 0) return Part::relay;
    return segment_.slot(slot_).asleep.compare_exchange_strong(armed, follower) ? Part::follower
                                                                                : Part::alone;
  }
  return Part::alone;
}

void Doorbell::sleep(Deadline until) const {
  const timespec time = to_timespec(until.time_since_epoch());
  if (part_ == Part::follower || has_common_bell(segment_)) {
    pthread_testcancel();  // A bare system call is no cancellation point.
    syscall(SYS_futex, &segment_.header().common_bell, FUTEX_WAIT_BITSET, rings_, &time, nullptr,
            bell_bit(slot_));
    return;
  }
  sem_t& bell = segment_.slot(slot_).bell;
  if (!is_intact(bell)) segment_.throw_corrupt("a semaphore was overwritten");
  sem_clockwait(&bell, CLOCK_MONOTONIC, &time);
}

// A follower that nobody has woken dismisses the relay, which may be dead.
Doorbell::~Doorbell() {
  ignoring_errors([&] { disarm(segment_, slot_); });
  const Header& header = segment_.header();
  if (part_ == Part::relay ? RelaySlot::get(header.relay) == slot_
                           : part_ == Part::follower && header.common_bell == rings_)
    wake_followers(segment_);
}

void arm_watcher(SeatedSegment& segment, u32 slot, Watching who) {
  segment.header().ever_watched = 1;
  arm(segment, slot, watcher | (who == Watching::daemon ? segment.seat() : 0));
}

bool disarm(const SeatedSegment& segment, u32 slot) {
  std::atomic<u64>& asleep = segment.slot(slot).asleep;
  if (asleep.load() == 0 || asleep.exchange(0) == 0) return false;
  --segment.header().sleepers;
  return true;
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
  if (armed == follower || has_common_bell(segment)) {
    ring_common_bell(segment, bell_bit(slot));
  } else if (is_intact(sleeper.bell)) {
    sem_post(&sleeper.bell);
  }
  return true;
}

void ring_all(const SeatedSegment& segment, u64 version) {
  if (segment.header().sleepers == 0) return;
  if (!has_common_bell(segment)) {
    // The relay comes first. If it takes this core, it wakes the followers itself.
    ring_from(segment, 0, version, max_slots);
    return wake_followers(segment);
  }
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
