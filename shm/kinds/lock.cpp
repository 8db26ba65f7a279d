#include "shm/kinds/lock.hpp"

#include "shm/segment/commit.hpp"
#include "shm/wait/doorbell.hpp"
#include "shm/wait/sleeper.hpp"
#include "shm/wait/spinner.hpp"

namespace convene::shm {
namespace {

// A waiter that has waited this long reserves the next turn.
constexpr std::chrono::milliseconds patience{2};
// How long a free lock stays reserved, and so how long a stopped waiter can delay the others.
constexpr std::chrono::microseconds grace{10'000};
// Outlasts the time that an unlocker's store can stay unseen.
constexpr int looks_before_sleep = 32;

// The header's `reservation`.
using ReservedFor = Bits<48, 16>;
using ReservedUntil = Bits<0, 48>;  // Monotonic microseconds; 0 until somebody has found the lock free.

}  // namespace

std::optional<u64> Lock::try_acquire(Mode mode, u32 slot) {
  u64 found = header_.lock;
  if (Seat::get(found) != 0) return std::nullopt;
  if (mode == Mode::refuse_dirty && Dirty::get(found) != 0) {
    throw_error(Errc::owner_died, object_.name(),
                "its holder, pid " + std::to_string(Pid::get(found)) +
                    ", died or dropped its last handle; mend what it guards inside repair()");
  }
  if (is_reserved_against(slot) || !header_.lock.compare_exchange_strong(found, held(mode, found))) {
    return std::nullopt;
  }
  return found;
}

std::optional<u64> Lock::acquire_slowly(Mode mode, Deadline deadline) {
  std::optional<u64> found;
  const auto acquired = [&] { return (found = try_acquire(mode, 0)).has_value(); };
  Spinner spinner(object_, deadline, Spinner::Goal::lock);
  if (acquired() || spinner.wait(acquired)) return found;
  if (deadline != Deadline{}) return sleep_for_it(mode, deadline);
  return patrol(object_, Urgency::last_chance) ? try_acquire(mode, 0) : std::nullopt;
}

std::optional<u64> Lock::sleep_for_it(Mode mode, Deadline deadline) {
  const std::stop_token no_stop;
  Sleeper sleeper(object_, no_stop);
  const u32 slot = sleeper.slot();
  const Deadline began = Clock::now();
  object_.slot(slot).deadline = began.time_since_epoch().count();
  object_.set_use(slot, Use::waiting);

  std::optional<u64> found;
  const auto acquired = [&] { return (found = try_acquire(mode, slot)).has_value(); };
  // An unlocker that missed `wake_wanted` has its store under way, so keep looking for a moment. If even that
  // misses it, the sleeper's tick does not.
  const auto acquired_after_asking = [&] {
    header_.wake_wanted = 1;
    for (int look = 0; look < looks_before_sleep && !acquired(); ++look) relax();
    return found.has_value();
  };
  try {
    do {
      const Deadline now = Clock::now();
      if (now - began > patience) reserve(slot);
      // Nobody rings when another's reservation lapses.
      const u64 favoured = ReservedFor::get(header_.reservation);
      const bool deferring = favoured != 0 && favoured != slot && Seat::get(header_.lock) == 0;
      sleeper.nap(acquired_after_asking, 0, deferring ? std::min(deadline, now + grace) : deadline);
    } while (!found && !acquired() && !sleeper.gives_up(deadline));
    if (!found) acquired();
  } catch (...) {
    stop_waiting(slot);
    throw;
  }
  stop_waiting(slot);
  return found;
}

// The longest waiter gets the reservation.
void Lock::reserve(u32 slot) {
  u64 seen = header_.reservation;
  const u32 rival = ReservedFor::get32(seen);
  if (rival == 0 || object_.slot(rival).deadline > object_.slot(slot).deadline) {
    header_.reservation.compare_exchange_strong(seen, ReservedFor::put(slot));
  }
}

// Called while the lock is free. Starts the grace of another's reservation, or ends one that has lapsed.
bool Lock::is_reserved_against(u32 slot) {
  u64 seen = header_.reservation;
  if (seen == 0 || (slot != 0 && ReservedFor::get(seen) == slot)) return false;
  const auto grace_end = static_cast<u64>(now_ns() / 1000 + grace.count());
  if (ReservedUntil::get(seen) == 0) {
    if (header_.reservation.compare_exchange_strong(seen, seen | ReservedUntil::put(grace_end))) {
      ring(object_, ReservedFor::get32(seen));
    }
    return true;
  }
  const u64 elapsed = ReservedUntil::get(grace_end - ReservedUntil::get(seen));
  return elapsed < u64{grace.count()} || !header_.reservation.compare_exchange_strong(seen, 0);
}

// An unlock wakes one sleeper, who therefore owes the others the next wake-up.
void Lock::stop_waiting(u32 slot) {
  disarm(object_, slot);
  u64 seen = header_.reservation;
  while (ReservedFor::get(seen) == slot && !header_.reservation.compare_exchange_weak(seen, 0)) {
  }
  if (header_.sleepers == 0) return;
  header_.wake_wanted = 1;
  if (Seat::get(header_.lock) == 0) wake();
}

void Lock::wake() {
  if (header_.wake_wanted.exchange(0) == 0) return;
  const u32 favoured = ReservedFor::get32(header_.reservation);
  if (favoured - 1 >= object_.capacity() || !ring(object_, favoured)) ring_next(object_);
}

void Lock::recover(Probe& probe, Recoveries& done) {
  u64 found = header_.lock;
  if (!is_dead(found, probe)) return;
  // It may have marked the lock dirty, or let go of it, between that look and its death.
  const u64 dead = Seat::get(found);
  while (Seat::get(found) == dead) {
    if (!header_.lock.compare_exchange_weak(found, Dirty::get(found) != 0 ? found - Seat::put(dead) : clean))
      continue;
    done.push_back({Recovery::What::lock, {.pid = static_cast<pid_t>(Pid::get(found))}});
    return ring_all(object_);
  }
}

void Lock::describe(Status& status) const {
  const u64 word = header_.lock;
  const auto pid = static_cast<pid_t>(Pid::get(word));
  if (Seat::get(word) != 0) {
    status.holders.push_back({.pid = pid});
  } else if (object_.kind() == Kind::mutex && Dirty::get(word) != 0) {
    status.failures.push_back({.pid = pid, .reason = "it held the lock, which needs repair", .lost = true});
    status.failure_count = 1;
  }
}

}  // namespace convene::shm
