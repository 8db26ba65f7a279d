#include "shm/kinds/room_queue.hpp"

#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

// A place. One with slot 0 stands just before whoever has, or will draw, its ticket.
using PlaceSlot = Bits<0, 16>;
using PlaceTicket = Bits<16, 48>;

u64 just_after(u64 place) { return PlaceTicket::put(PlaceTicket::get(place) + 1); }

// What the slot of a waiter that was passed over has for its place.
u64 ticket_only(u64 place) { return PlaceTicket::put(PlaceTicket::get(place)); }

// The header's `offer`.
using OfferEnd = Bits<0, 40>;  // Monotonic milliseconds.
using OfferTicket = Bits<40, 24>;

// The `offer` to the waiter at `place`, without its end.
u64 offer_to(u64 place) { return OfferTicket::put(PlaceTicket::get(place)); }
constexpr u64 offer_answered = u64{1} << 63;  // Inverted by a large request that is awake.

// Longer than a busy machine keeps a runnable waiter off its cores. Halved for each lapse in a row, so that a
// whole stopped job does not cost this for each of its processes.
constexpr u64 first_grace_ms = 128;
// For a large request that does not fit yet. It is asked again and again, for as long as it waits.
constexpr u64 first_long_grace_ms = 1024;
constexpr u32 most_halvings = 7;

}  // namespace

u32 RoomQueue::slot_of(u64 place) { return PlaceSlot::get32(place); }

template <class Visit>
void RoomQueue::for_each_waiter_of(u64 seat, Visit visit) const {
  for (u32 number = 1; number <= object_.capacity(); ++number) {
    if (const Cell cell = object_.cell(number); cell.is_waiter() && cell.seat == seat) visit(number);
  }
}

bool RoomQueue::is_shown(u64 place) const {
  const u32 slot = slot_of(place);
  return slot != 0 && object_.slot(slot).place == place && object_.cell(slot).is_waiter();
}

// The next place that may be shown. Scans only where the slot of a waiter that left was used again.
u64 RoomQueue::after(u64 place, u64 last) const {
  if (place == last) return just_after(last);
  const u32 slot = slot_of(place);
  const u64 ticket = PlaceTicket::get(place) + (slot != 0 ? 1 : 0);
  if (PlaceTicket::get(last) == ticket) return last;
  if (const u64 hint = slot != 0 ? object_.slot(slot).next_place.load() : 0;
      hint > place && PlaceTicket::get(hint) == ticket) {
    return hint;
  }
  u64 next = just_after(last);
  for (u32 number = 1; number <= object_.capacity(); ++number) {
    const u64 shown = object_.slot(number).place;
    if (shown > place && shown < next && is_shown(shown)) next = shown;
  }
  return next;
}

// 0 if nobody waits.
u64 RoomQueue::first() const {
  for (;;) {
    const Pair first = header_.first_place.load();
    const u64 last = header_.last_place;
    if (last == 0 || first.value > last) return 0;
    if (is_shown(first.value)) return first.value;
    if (just_after(last) < last) object_.throw_corrupt("its queue has run out of tickets");
    header_.first_place.replace(first, {after(first.value, last), first.stamp + 1});
  }
}

// The new stamp fails the swap of anybody who looked for this place before it was shown.
void RoomQueue::show(u64 place) const {
  // A Poller polls only its oldest wait, so this process's later waits that were passed over return with it.
  if (object_.slot(slot_of(place)).place.exchange(place) == ticket_only(place)) {
    for_each_waiter_of(object_.cell(slot_of(place)).seat, [&](u32 number) {
      std::atomic<u64>& shown = object_.slot(number).place;
      if (u64 seen = shown; seen > place && seen == ticket_only(seen))
        shown.compare_exchange_strong(seen, seen | number);
    });
  }
  for (Pair first = header_.first_place.load();; first = header_.first_place.load()) {
    if (header_.first_place.replace(first, {std::min(first.value, place), first.stamp + 1})) return;
  }
}

i64 RoomQueue::wanted_ahead(u64 place) const {
  if (place == 0 && first() == 0) return 0;
  const u64 own = place != 0 ? place : just_after(header_.last_place);
  const u64 front = header_.first_place.value();
  const auto ahead = static_cast<i64>(PlaceTicket::get(own) - PlaceTicket::get(front));
  if (ahead <= 0) return 0;
  const u64 large = last_large();
  return large != 0 && large >= front ? max_size : ahead;
}

u64 RoomQueue::join(u32 slot, u32 units) const {
  u64 last = header_.last_place;
  while (!header_.last_place.compare_exchange_weak(last, just_after(last) | slot)) {
  }
  const u64 place = just_after(last) | slot;
  if (units > 1) {
    object_.extend_format(third_format);
    object_.set_use(slot, Use::waiting, units);
    raise_to(last_large(), place);
  }
  if (last != 0) object_.slot(slot_of(last)).next_place.store(place, std::memory_order_relaxed);  // A hint.
  hold(place);
  return place;
}

void RoomQueue::hold(u64 place) const {
  if (object_.slot(slot_of(place)).place != place) show(place);
  if (first() != place) return;
  if (header_.lapses != 0) header_.lapses = 0;
  if (object_.cell(slot_of(place)).units() == 1) return stop_hurrying();
  // A large request may not fit yet. So it answers the offer and leaves it standing: after clearing it, those
  // behind would at once make another, and ring it again.
  if (u64 offer = header_.offer; offer - OfferEnd::get(offer) == offer_to(place))
    header_.offer.compare_exchange_strong(offer, offer ^ offer_answered);
}

void RoomQueue::hide(u64 place) const {
  std::atomic<u64>& shown = object_.slot(slot_of(place)).place;
  for (u64 seen = place;
       !shown.compare_exchange_strong(seen, 0) && ticket_only(seen) == ticket_only(place);) {
  }
}

// If another process has let its turn lapse it is probably stopped, so its other waiters go too. They go
// first, since it is the one at `place` that brings them back.
void RoomQueue::pass_over(u64 place) const {
  const auto pass = [&](u32 number, u64 seen) {
    object_.slot(number).place.compare_exchange_strong(seen, ticket_only(seen));
  };
  const u32 own = slot_of(place);
  const u64 seat = object_.cell(own).seat;
  const bool all = !object_.is_mine(seat) && is_shown(place);
  if (all)
    for_each_waiter_of(seat, [&](u32 number) {
      if (number != own) pass(number, object_.slot(number).place);
    });
  pass(own, place);
  // They may have woken, found no room and gone back to sleep.
  if (all) return for_each_waiter_of(seat, [&](u32 number) { ring(object_, number); });
  ring(object_, own);
}

void RoomQueue::leave(u64 place) const {
  hide(place);
  if (header_.lapses != 0) header_.lapses = 0;
  static_cast<void>(first());
}

// On a busy machine the first may have been rung long ago, and the second need not wait for it to get a core.
void RoomQueue::ring_first(i64 room) const {
  const u64 place = first();
  if (place == 0 || ring(object_, slot_of(place)) || room < 2) return;
  const u64 next = object_.slot(slot_of(place)).next_place;
  if (next > place && is_shown(next)) ring(object_, slot_of(next));
}

Deadline RoomQueue::hurry_first(i64 room) const {
  const u64 place = first();
  if (place == 0) return {};
  const Cell waiter = object_.cell(slot_of(place));
  const bool fits = waiter.units() <= room;
  if (!fits && object_.is_mine(waiter.seat)) return never;  // This process is not stopped.
  const u64 longest = fits ? first_grace_ms : first_long_grace_ms;
  const auto now = static_cast<u64>(now_ns() / 1'000'000);
  u64 offer = header_.offer;
  const u64 end = OfferEnd::get(offer);
  const bool unanswered = offer != 0 && offer - end == offer_to(place);
  const bool answered = !fits && now < end && offer - end == (offer_to(place) ^ offer_answered);
  if ((!unanswered && !answered) || end > now + longest) {
    const u64 grace = longest >> std::min(header_.lapses.load(), most_halvings);
    if (!header_.offer.compare_exchange_strong(offer, offer_to(place) | OfferEnd::put(now + grace)))
      return {};
    ring(object_, slot_of(place));  // Whoever made the room may have died before ringing.
    return Deadline(std::chrono::milliseconds(now + grace));
  }
  if (now < end) return Deadline(std::chrono::milliseconds(end));
  if (header_.offer.compare_exchange_strong(offer, 0)) {
    ++header_.lapses;
    pass_over(place);
    ring_first();
  }
  return {};
}

void RoomQueue::stop_hurrying() const {
  if (header_.offer != 0) header_.offer = 0;
}

void RoomQueue::recover(Probe& probe) const {
  bool changed = false;
  for (u64 place = first(); place != 0 && probe.is_dead(object_.cell(slot_of(place)).seat); place = first()) {
    hide(place);
    changed = true;
  }
  if (changed) ring_first();
}

}  // namespace convene::shm
