#include "shm/kinds/room_queue.hpp"

#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

// A place. One with slot 0 stands just before whoever has, or will draw, its ticket.
using PlaceSlot = Bits<0, 16>;
using PlaceTicket = Bits<16, 48>;

u64 just_after(u64 place) { return PlaceTicket::put(PlaceTicket::get(place) + 1); }

// The header's `offer`.
using OfferEnd = Bits<0, 40>;  // Monotonic milliseconds.
using OfferTicket = Bits<40, 24>;

// Longer than a busy machine keeps a runnable waiter off its cores. Halved for each lapse in a row, so that a
// whole stopped job does not cost this for each of its waiters.
constexpr u64 first_grace_ms = 128;
constexpr u32 most_halvings = 7;

}  // namespace

bool RoomQueue::is_shown(u64 place) const {
  const u32 slot = PlaceSlot::get32(place);
  return slot != 0 && object_.slot(slot).place == place && object_.cell(slot).is_waiter();
}

// The next place that may be shown. Scans only where the slot of a waiter that left was used again.
u64 RoomQueue::after(u64 place, u64 last) const {
  if (place == last) return just_after(last);
  const u32 slot = PlaceSlot::get32(place);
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
  object_.slot(PlaceSlot::get32(place)).place = place;
  for (Pair first = header_.first_place.load();; first = header_.first_place.load()) {
    if (header_.first_place.replace(first, {std::min(first.value, place), first.stamp + 1})) return;
  }
}

i64 RoomQueue::count_ahead(u64 place) const {
  if (place == 0 && first() == 0) return 0;
  const u64 own = place != 0 ? place : just_after(header_.last_place);
  return std::max<i64>(
      0, static_cast<i64>(PlaceTicket::get(own) - PlaceTicket::get(header_.first_place.value())));
}

u64 RoomQueue::join(u32 slot) const {
  u64 last = header_.last_place;
  while (!header_.last_place.compare_exchange_weak(last, just_after(last) | slot)) {
  }
  const u64 place = just_after(last) | slot;
  if (last != 0)
    object_.slot(PlaceSlot::get32(last)).next_place.store(place, std::memory_order_relaxed);  // A hint.
  hold(place);
  return place;
}

void RoomQueue::hold(u64 place) const {
  if (object_.slot(PlaceSlot::get32(place)).place != place) show(place);
  if (first() == place) stop_hurrying();
}

void RoomQueue::hide(u64 place) const {
  object_.slot(PlaceSlot::get32(place)).place.compare_exchange_strong(place, 0);
}

void RoomQueue::leave(u64 place) const {
  hide(place);
  if (header_.lapses != 0) header_.lapses = 0;
  static_cast<void>(first());
}

// On a busy machine the first may have been rung long ago, and the second need not wait for it to get a core.
void RoomQueue::ring_first(i64 room) const {
  const u64 place = first();
  if (place == 0 || ring(object_, PlaceSlot::get32(place)) || room < 2) return;
  const u64 next = object_.slot(PlaceSlot::get32(place)).next_place;
  if (next > place && is_shown(next)) ring(object_, PlaceSlot::get32(next));
}

Deadline RoomQueue::hurry_first() const {
  const u64 place = first();
  if (place == 0) return {};
  const u64 ticket = OfferTicket::put(PlaceTicket::get(place));
  const auto now = static_cast<u64>(now_ns() / 1'000'000);
  u64 offer = header_.offer;
  if (offer == 0 || offer - OfferEnd::get(offer) != ticket || OfferEnd::get(offer) > now + first_grace_ms) {
    const u64 grace = first_grace_ms >> std::min(header_.lapses.load(), most_halvings);
    if (!header_.offer.compare_exchange_strong(offer, ticket | OfferEnd::put(now + grace))) return {};
    ring(object_, PlaceSlot::get32(place));  // Whoever made the room may have died before ringing.
    return Deadline(std::chrono::milliseconds(now + grace));
  }
  if (now < OfferEnd::get(offer)) return Deadline(std::chrono::milliseconds(OfferEnd::get(offer)));
  if (header_.offer.compare_exchange_strong(offer, 0)) {
    ++header_.lapses;
    hide(place);
    ring(object_, PlaceSlot::get32(place));  // It may have woken, found no room and gone back to sleep.
    ring_first();
  }
  return {};
}

void RoomQueue::stop_hurrying() const {
  if (header_.offer != 0) header_.offer = 0;
}

void RoomQueue::recover(Probe& probe) const {
  bool changed = false;
  for (u64 place = first(); place != 0 && probe.is_dead(object_.cell(PlaceSlot::get32(place)).seat);
       place = first()) {
    hide(place);
    changed = true;
  }
  if (changed) ring_first();
}

}  // namespace convene::shm
