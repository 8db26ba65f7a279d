#include "shm/wait/doorbell.hpp"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/stat.h>

#include <cstring>

namespace convene::shm {
namespace {

// A slot's `asleep` is 0, or 1 plus its sleeper's ticket, or this plus a daemon's seat.
constexpr u64 watcher = u64{1} << 63;

// glibc aborts on a semaphore whose sharing mode was overwritten. The mode follows the 8-byte counter.
bool is_intact(const sem_t& bell) {
  sem_t sound{};
  sem_init(&sound, 1, 0);
  return std::memcmp(reinterpret_cast<const char*>(&bell) + 8, reinterpret_cast<const char*>(&sound) + 8,
                     4) == 0;
}

// Rings at most `limit` sleepers behind `slot` whose tickets are below `version`.
void ring_from(const Object& object, u32 slot, u64 version, u32 limit) {
  Header& header = object.header();
  const u32 capacity = object.capacity();
  while (limit > 0 && slot < capacity && header.sleepers.load() != 0) {
    const u64 armed = object.slot(++slot).asleep;
    if (armed - 1 >= version && (armed & watcher) == 0) continue;
    header.last_woken.store(slot, std::memory_order_relaxed);  // A hint.
    if (ring(object, slot)) --limit;
  }
  if (slot == capacity) header.last_woken.store(slot, std::memory_order_relaxed);  // Spares helpers the tail.
}

}  // namespace

void install_doorbell(const Object& object, u32 slot) {
  disarm(object, slot);
  sem_init(&object.slot(slot).bell, 1, 0);
}

void arm(const Object& object, u32 slot, u64 ticket) {
  ++object.header().sleepers;
  object.slot(slot).asleep = ticket + 1;
}

void arm_watcher(Object& object, u32 slot) { arm(object, slot, (watcher | object.seat()) - 1); }

bool disarm(const Object& object, u32 slot) {
  std::atomic<u64>& asleep = object.slot(slot).asleep;
  if (asleep.load() == 0 || asleep.exchange(0) == 0) return false;
  --object.header().sleepers;
  return true;
}

void sleep_on(const Object& object, u32 slot, Deadline until) {
  sem_t& bell = object.slot(slot).bell;
  if (!is_intact(bell)) object.throw_corrupt("a semaphore was overwritten");
  const i64 at = until.time_since_epoch().count();
  const timespec time{.tv_sec = at / 1'000'000'000, .tv_nsec = at % 1'000'000'000};
  sem_clockwait(&bell, CLOCK_MONOTONIC, &time);
}

bool ring(const Object& object, u32 slot) {
  const u64 armed = object.slot(slot).asleep;
  if ((armed & watcher) == 0) return dismiss(object, slot, armed);
  // A daemon stays armed, and hears of the touch through inotify. It needs no word of its own changes.
  if (!object.is_mine(armed & ~watcher))
    utimensat(AT_FDCWD, object.path().c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
  return true;
}

bool dismiss(const Object& object, u32 slot, u64 armed) {
  Slot& sleeper = object.slot(slot);
  if (armed == 0 || !sleeper.asleep.compare_exchange_strong(armed, 0)) return false;
  --object.header().sleepers;
  if (is_intact(sleeper.bell)) sem_post(&sleeper.bell);
  return true;
}

void ring_all(const Object& object, u64 version) { ring_from(object, 0, version, max_slots); }

void help_ring(const Object& object, u64 version) {
  constexpr u32 share = 64;  // Each of them helps in turn.
  ring_from(object, object.header().last_woken, version, share);
}

void ring_next(const Object& object) {
  Header& header = object.header();
  const u32 capacity = object.capacity();
  u32 slot = header.last_woken;
  for (u32 tried = 0; tried < capacity && header.sleepers.load() != 0; ++tried) {
    slot = slot < capacity ? slot + 1 : 1;
    if (object.slot(slot).asleep.load() == 0) continue;
    header.last_woken = slot;
    if (ring(object, slot)) return;
  }
}

}  // namespace convene::shm
