#include "shm/kinds/lock.hpp"

#include "shm/owner/doorbell.hpp"
#include "shm/wait/sleeper.hpp"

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

std::optional<u64> Lock::try_acquire(Mode mode, u32 number) {
  u64 found = header().lock;
  if (Seat::get(found) != 0) return std::nullopt;
  if (mode == Mode::refuse_dirty && Dirty::get(found) != 0) {
    throw_error(Errc::owner_died, name(),
                "its holder, pid " + std::to_string(Pid::get(found)) +
                    ", died, was cancelled or dropped its last handle; mend what it guards inside repair()");
  }
  if (is_reserved_against(number) || !header().lock.compare_exchange_strong(found, held(mode, found))) {
    return std::nullopt;
  }
  return found;
}

u64 Lock::acquire_slowly(Mode mode, Deadline deadline, const std::stop_token* stop) {
  LockWait wait(*this, mode);
  return block_or_cancel(wait, deadline, stop != nullptr ? *stop : std::stop_token()) ? *wait.found()
                                                                                      : timed_out;
}

LockWait::~LockWait() {
  cancel_with([&] { lock_.stop_waiting(slot()); });
}

void LockWait::park() {
  if (slot() != 0) return;
  Wait::park();
  lock_.slot(slot()).deadline = now_ns();
}

bool LockWait::poll() {
  if (slot() == 0) return glance();
  if (Clock::now() - patience > Deadline(Clock::duration(lock_.slot(slot()).deadline))) lock_.reserve(slot());
  // An unlocker that missed `wake_wanted` has its store under way, so keep looking for a moment. If even that
  // misses it, the driver's tick does not.
  lock_.header().wake_wanted = 1;
  for (int look = 0; look < looks_before_sleep && !glance(); ++look) relax();
  return found_.has_value();
}

// Nobody rings when another's reservation lapses.
Deadline LockWait::poll_by() const {
  const u64 favoured = ReservedFor::get(lock_.header().reservation);
  const bool deferring = favoured != 0 && favoured != slot() && Lock::Seat::get(lock_.header().lock) == 0;
  return deferring ? Clock::now() + grace : never;
}

// The longest waiter gets the reservation.
void Lock::reserve(u32 number) {
  u64 seen = header().reservation;
  const u32 rival = ReservedFor::get32(seen);
  if (rival == 0 || slot(rival).deadline > slot(number).deadline) {
    header().reservation.compare_exchange_strong(seen, ReservedFor::put(number));
  }
}

// Called while the lock is free. Starts the grace of another's reservation, or ends one that has lapsed.
bool Lock::is_reserved_against(u32 number) {
  u64 seen = header().reservation;
  if (seen == 0 || (number != 0 && ReservedFor::get(seen) == number)) return false;
  const auto grace_end = static_cast<u64>(now_ns() / 1000 + grace.count());
  if (ReservedUntil::get(seen) == 0) {
    if (header().reservation.compare_exchange_strong(seen, seen | ReservedUntil::put(grace_end))) {
      ring(*this, ReservedFor::get32(seen));
    }
    return true;
  }
  const u64 elapsed = ReservedUntil::get(grace_end - ReservedUntil::get(seen));
  return elapsed < u64{grace.count()} || !header().reservation.compare_exchange_strong(seen, 0);
}

// An unlock wakes one sleeper, who therefore owes the others the next wake-up.
void Lock::stop_waiting(u32 number) {
  disarm(*this, number);
  u64 seen = header().reservation;
  while (ReservedFor::get(seen) == number && !header().reservation.compare_exchange_weak(seen, 0)) {
  }
  if (header().sleepers == 0) return;
  header().wake_wanted = 1;
  if (Seat::get(header().lock) == 0) wake();
}

void Lock::wake() {
  if (header().wake_wanted.exchange(0) == 0) return;
  const u32 favoured = ReservedFor::get32(header().reservation);
  if (favoured - 1 >= capacity() || !ring(*this, favoured)) ring_next(*this);
}

void Lock::recover_held(Probe& probe, Search /*search*/, Recoveries& done) {
  u64 found = header().lock;
  if (!is_dead(found, probe)) return;
  // It may have marked the lock dirty, or let go of it, between that look and its death.
  const u64 dead = Seat::get(found);
  while (Seat::get(found) == dead) {
    if (!header().lock.compare_exchange_weak(found, Dirty::get(found) != 0 ? found - Seat::put(dead) : clean))
      continue;
    done.push_back({Recovery::What::lock, {.pid = static_cast<pid_t>(Pid::get(found))}});
    return ring_all(*this);
  }
}

void Lock::describe(Status& status) {
  const u64 word = header().lock;
  if (Seat::get(word) == 0) return;
  status.holders.push_back(
      {.pid = static_cast<pid_t>(Pid::get(word)), .fingerprint = fingerprint(Seat::get(word))});
}

}  // namespace convene::shm
