#pragma once

// The order of those who wait for room under a limit. The limit itself is checked in the commit, so nothing
// here can let too many in, and nothing is handed to a sleeper, who may be stopped. The queue only says whose
// turn it is.
//
// A waiter's place is a ticket and its slot. It draws the place from the header's `last_place` and shows it
// in its slot for as long as it waits. Anybody may move `first_place` on once the place that it names is not
// shown. A waiter that shows its place moves `first_place` back to it if need be.
//
// The difference between two tickets bounds the room that those in between want, as long as each wants one
// unit. While a large request, which wants more, may be in the queue, only the first gets any.

#include "shm/owner/object.hpp"

namespace convene::shm {

class RoomQueue {
 public:
  explicit RoomQueue(const Object& object) : object_(object), header_(object.header()) {}

  /// May be false for a moment after the last waiter has gone.
  [[nodiscard]] bool is_empty() const {
    const u64 last = header_.last_place;
    return last == 0 || header_.first_place.value() > last;
  }

  /// At least the room that those before `place` want. A caller that is not in the queue gives 0.
  [[nodiscard]] i64 wanted_ahead(u64 place) const;

  /// Puts the slot of a waiter that wants `units` of room at the end, and returns its place.
  [[nodiscard]] u64 join(u32 slot, u32 units) const;
  [[nodiscard]] static u32 slot_of(u64 place);
  /// Shows that the waiter is awake. If it was passed over, it gets its old place back.
  void hold(u64 place) const;
  void leave(u64 place) const;

  void ring_first(i64 room = 1) const;

  /// For a waiter that sees `room` which is not for it. Gives the first waiter a short time to show that it
  /// is awake, and passes it over when that is up. Returns when to look again.
  [[nodiscard]] Deadline hurry_first(i64 room) const;
  /// For a waiter that sees no room, which the first therefore cannot be expected to take.
  void stop_hurrying() const;

  /// Takes dead waiters off the front.
  void recover(Probe& probe) const;

 private:
  [[nodiscard]] u64 first() const;
  [[nodiscard]] u64 after(u64 place, u64 last) const;
  [[nodiscard]] bool is_shown(u64 place) const;
  void show(u64 place) const;
  void hide(u64 place) const;
  void pass_over(u64 place) const;
  template <class Visit>
  void for_each_waiter_of(u64 seat, Visit visit) const;
  /// The place of the last large request.
  [[nodiscard]] std::atomic<u64>& last_large() const { return header_.reservation; }

  const Object& object_;
  Header& header_;
};

}  // namespace convene::shm
