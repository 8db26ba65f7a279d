// What a Queue's users do for each other: waking, sweeps, and recovery after the dead.

#include "shm/kinds/queue/queue.hpp"
#include "shm/kinds/queue/space.hpp"
#include "shm/owner/doorbell.hpp"
#include "shm/segment/commit.hpp"

namespace convene::shm::queue {
namespace {

// Consumers first, since they free what producers collect.
constexpr std::array both_sides{Side::take, Side::put};

Attention sweep_of(Side side) { return side == Side::put ? put_sweep : take_sweep; }

// The cell of a slot that belongs to nobody. It keeps its side.
u64 without_owner(Cell cell) { return Cell{0, Use::expected, cell.count}.pack(); }

}  // namespace

// Whoever takes a lock after the request will see it. The present holder may miss it, since an unlock has no
// fence. So the waiter waits briefly to see each lock free: by then it also sees that holder's changes.
void Queue::ask_for_ring(Attention waiters) const {
  want(waiters);
  for (const Side side : both_sides) {
    Backoff backoff;
    for (int look = 1; look < lock_tries && lock_of(side).holder != 0; ++look) backoff.pause();
  }
}

void Queue::wake(u32 whom) {
  std::atomic<u32>& attention = control().attention;
  for (const Attention waiters : {takers, putters, finishers}) {
    if ((attention & whom & waiters) == 0) continue;
    const bool all = waiters != takers || is_finished();
    if (!all && !has_items()) continue;
    if ((attention.fetch_and(~waiters) & waiters) != 0) ring_ticket(*this, waiters, all ? max_slots : 1);
  }
}

// A request is made before the lock is tried, and a holder looks for requests after it has let go. So one of
// the two sweeps: the requester's tries outlast the time for which an unlock can stay unseen. A request may
// come during our own sweep, hence the laps. If requests keep coming, their makers take over. Returns whom to
// wake.
u32 Queue::sweep_as_requested(int tries) {
  constexpr int most_laps = 16;
  u32 whom = nobody;
  for (const Side side : both_sides) {
    for (int lap = 0; lap < most_laps && (control().attention & sweep_of(side)) != 0; ++lap) {
      if (!try_locked(side, tries, [&] { sweep(side); })) break;
      want(nobody);  // A fence between the unlock and the next look for requests.
      whom = everybody;
    }
  }
  return whom;
}

// The caller's own change stands, so a sweep that this process cannot finish is left to recovery.
[[gnu::noinline]] void Queue::attend(u32 whom, int tries) {
  try {
    whom |= sweep_as_requested(tries);
  } catch (const Error&) {
    whom = everybody;
  }
  wake(whom);
}

void Queue::request_sweep(Side side) {
  want(sweep_of(side));
  attend(nobody, lock_tries);
}

bool Queue::can_spare_a_slot() const {
  const u32 size = capacity();
  u32 free = 0;
  for (u32 number = size; number > 0 && free <= slots_for_takers; --number)
    free += cell(number).use == Use::free ? 1U : 0U;
  return free > slots_for_takers || grow(size + size / 2);
}

[[gnu::noinline]] u32 Queue::take_item_slot(Side side) {
  if (side == Side::put && !can_spare_a_slot() && !(free_spare_memory() && can_spare_a_slot()))
    throw_no_slot(Errc::no_space);
  try {
    const u32 number = take_slot();
    set_use(number, Use::running, static_cast<u32>(side));
    return number;
  } catch (const Error& error) {
    if (error.errc() != Errc::no_space) throw;
    return 0;  // Other consumers have them, and are draining the queue.
  }
}

void Queue::disown(u32 number) {
  AtomicPair& own = slot(number).cell;
  own.replace_value(own.value(), without_owner(cell(number)));
}

bool Queue::awaits_sweep(u32 number, Side side) const {
  const Cell found = cell(number);
  return found.use == Use::expected && found.count == static_cast<u32>(side) &&
         !state_of(number).is_at_rest();
}

void Queue::sweep(Side side) {
  control().attention &= ~sweep_of(side);
  std::vector<u32> left;
  for (u32 number = 1; number <= capacity(); ++number) {
    if (awaits_sweep(number, side)) left.push_back(number);
  }
  if (side == Side::take) {
    // The newest first, so that each goes to the front of those that are returned.
    std::ranges::stable_sort(left, std::greater(), [&](u32 number) { return item_id_of(number); });
    for (const u32 number : left) static_cast<void>(carry_out(number));
    return;
  }
  for (const u32 number : left) drop_filling(number);
  if (control().closing != 0) control().closed = 1;
  Space(*this).collect(spare_memory());
}

// Finds also what a process left when it died before its request.
bool Queue::needs_sweep(Side side) const {
  if ((control().attention & sweep_of(side)) != 0) return true;
  if (side == Side::put && control().closing != 0 && control().closed == 0) return true;
  for (u32 number = 1; number <= capacity(); ++number) {
    if (awaits_sweep(number, side)) return true;
  }
  return false;
}

// Takes no lock but for the sweep, and does not wait for that.
void Queue::recover_held(Probe& probe, Search /*search*/, Recoveries& done) {
  for (u32 number = 1; number <= capacity(); ++number) {
    const Cell held = cell(number);
    if (held.use != Use::running || !probe.is_dead(held.seat)) continue;
    Holder who = holder_of(number);
    who.tasks = 1;
    who.item_id = item_id_of(number);
    const bool had_item = state_of(number).stage == Stage::taken;
    if (slot(number).cell.replace_value(held.pack(), without_owner(held)) && had_item)
      done.push_back({Recovery::What::item, std::move(who)});
  }
  for (const Side side : both_sides) {
    u64 holder = lock_of(side).holder;
    const bool dead = holder != 0 && probe.is_dead(SideLock::Seat::get(holder));
    if (dead || needs_sweep(side)) want(sweep_of(side));
    if (dead && lock_of(side).holder.compare_exchange_strong(holder, 0))
      done.push_back({Recovery::What::lock, {.pid = static_cast<pid_t>(SideLock::Pid::get(holder))}});
  }
  wake(sweep_as_requested(lock_tries));
}

// A sweep that is due counts too, unless a living process has the lock. Recovery could not do that sweep, and
// the daemon would try it again and again.
bool Queue::has_dead_holder(Probe& probe) const {
  return std::ranges::any_of(both_sides, [&](Side side) {
    const u64 holder = lock_of(side).holder;
    return holder != 0 ? probe.is_dead(SideLock::Seat::get(holder)) : needs_sweep(side);
  });
}

void Queue::let_go() {
  for (const Side side : both_sides) {
    if (const u32 number = kept(side).exchange(0); number != 0) free_slot(number);
  }
  heap().unmap();
}

}  // namespace convene::shm::queue
