#include "shm/owner/object.hpp"

#include <unistd.h>

#include <ctime>

#include "shm/objects/lifetime.hpp"
#include "shm/owner/recovery.hpp"
#include "shm/wait/doorbell.hpp"

namespace convene::shm {

Object::~Object() {
  // Everything here is a courtesy: others do the same for a process that dies instead.
  try {
    if (role_ == Role::reader || is_removed()) return;
    if (is_seated()) settle(*this);
    for (const u32 number : {counter.get(), spare.get()}) {
      if (number != 0 && cell(number).use == Use::idle) free_slot(number);
    }
    anchor_.reset();
    unmap();
    if (role_ == Role::member) review_after_leaving(*this);
  } catch (const std::exception&) {
    return;
  }
}

void Object::check_file() {
  if (!is_at(path(), inode())) nameless_ = true;
  check_not_removed();
  if (header().identity != identity()) throw_corrupt("its header was overwritten");
}

File Object::open_again(int flags) {
  File file = reopen(flags);
  if (!file) {
    nameless_ = true;
    throw_removed();
  }
  return file;
}

void Object::throw_removed() const {
  throw_error(Errc::removed, name(), "it was removed while in use; create or open it again");
}

void Object::take_seat() {
  const ForkGuard guard;
  if (!is_seated()) sit(LooseSeat(*this));
}

void Object::sit(const LooseSeat& seat) {
  anchor_.emplace(seat);
  seat_ = seat.number;
  pid_ = getpid();
  if (locked_by.exchange(0) != 0) lock_inherited_ = true;
  seated_ = this_process();
}

bool Object::forget_inherited_lock() {
  const ForkGuard guard;
  return (!is_seated() && locked_by.exchange(0) != 0) || std::exchange(lock_inherited_, false);
}

// Searches in laps. Between laps `make_room` leaves a quarter of the table free, so the cost of a lap is
// shared by that many takers.
u32 Object::take_slot(u64 seat) {
  if (seat == 0) seat = this->seat();
  u32 number = std::min(header().last_taken.load(), capacity());
  // A further lap is needed only when others took all the room that the last one made.
  for (u32 lap = 0; lap < max_slots; ++lap, number = 0) {
    while (++number <= capacity()) {
      if (try_take(number, seat)) return number;
    }
    make_room();
  }
  throw_corrupt("its free slots cannot be taken");
}

bool Object::try_take(u32 number, u64 seat) const {
  Slot& taken = slot(number);
  const Pair seen = taken.cell.load();
  if (Cell::from(seen.value).use != Use::free) return false;
  if (!taken.cell.replace(seen, {Cell{seat, Use::idle}.pack(), seen.stamp})) return false;
  header().last_taken = number;
  taken.process =
      Process::Seat::put(seat) | Process::Pid::put(static_cast<u64>(is_mine(seat) ? pid_ : getpid()));
  taken.since = std::time(nullptr);
  taken.label.clear();
  taken.address.clear();
  taken.reason.clear();
  install_doorbell(*this, number);
  return true;
}

void Object::make_room() {
  const u32 size = capacity();
  const auto count_free = [&] {
    u32 free = 0;
    for (u32 number = 1; number <= size; ++number) free += cell(number).use == Use::free ? 1U : 0U;
    return free;
  };
  if (count_free() > size / 4) return;
  const auto grew = [&] { return size < max_slots && (grow(size + size / 2 + 1) || grow(size + 1)); };
  // The kernel takes longer for each probe the more seats there are, so look at a few first.
  if (!has_dead_seats(*this, size / 32 + 1) && grew()) return;
  recover(*this, Search::everyone);
  const u32 free = count_free();
  if (free > size / 4 || grew()) return;
  if (free > 0) return;
  if (size < max_slots) {
    throw_error(Errc::no_space, name(), "its tmpfs is full; free space there, for example with `convene gc`");
  }
  throw_error(
      Errc::limit_reached, name(),
      "the limit of 65535 slots (processes, labelled tasks, leases and waiters) on one object is reached; "
      "spread the work over more objects");
}

void Object::set_use(u32 number, Use use, u32 count) const {
  AtomicPair& own = slot(number).cell;
  const u64 seen = own.value();
  own.replace_value(seen, Cell{Cell::from(seen).seat, use, count}.pack());
}

bool Object::free_slot(u32 number, Pair seen) const {
  return slot(number).cell.replace(seen, {0, seen.stamp});
}

}  // namespace convene::shm
