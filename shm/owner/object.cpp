#include "shm/owner/object.hpp"

#include <unistd.h>

#include <ctime>

#include "shm/owner/doorbell.hpp"
#include "shm/owner/processes.hpp"

namespace convene::shm {

void Object::leave() {
  if (is_seated()) settle();
  for (const u32 number : {kept_.get(), spare_.get()}) {
    if (number != 0 && cell(number).use == Use::idle) free_slot(number);
  }
  let_go();
  give_up_seat();
}

// Searches in laps. Between laps `make_room` leaves a quarter of the table free, so the cost of a lap is
// shared by that many takers.
u32 Object::take_slot(u64 seat) {
  if (seat == 0) seat = this->seat();
  // Begins with the slot that was taken last. It is often free again, and still in the cache.
  u32 number = std::clamp(header().last_taken.load(), 1U, std::max(capacity(), 1U)) - 1;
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
  // Relaxed: others rely on these only after the swap that gives the slot its use.
  header().last_taken.store(number, std::memory_order_relaxed);
  note_occupant(number, seat);
  taken.place.store(0, std::memory_order_relaxed);
  taken.counter.store(0, std::memory_order_relaxed);
  taken.name_hash.store(0, std::memory_order_relaxed);
  taken.label.clear();
  taken.reason.clear();
  install_doorbell(*this, number);
  return true;
}

void Object::assign_slot(u32 number, u64 seat) const {
  const Cell own = cell(number);
  slot(number).cell.replace_value(own.pack(), Cell{seat, own.use, own.count}.pack());
  note_occupant(number, seat);
}

void Object::note_occupant(u32 number, u64 seat) const {
  Slot& taken = slot(number);
  taken.process.store(
      Process::Seat::put(seat) | Process::Pid::put(static_cast<u64>(is_mine(seat) ? pid() : getpid())),
      std::memory_order_relaxed);
  tag_process(number, seat);
  taken.since.store(std::time(nullptr), std::memory_order_relaxed);
  taken.address.clear();
}

void Object::tag_process(u32 number, u64 seat) const {
  // Also computed for a child's seat, so that the child inherits our namespace.
  const u64 tag = process_tag(seat, pid());
  slot(number).ttl.store(is_mine(seat) ? static_cast<i64>(tag) : 0,
                         std::memory_order_relaxed);  // A stale one matches nobody.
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
  if (!has_dead_seats(size / 32 + 1) && grew()) return;
  recover(Search::everyone);
  const u32 free = count_free();
  if (free > size / 4 || grew()) return;
  if (free == 0) throw_no_slot(size < max_slots ? Errc::no_space : Errc::limit_reached);
}

void Object::throw_no_slot(Errc cause) const {
  if (cause == Errc::no_space) {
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

u32 Object::borrow_slot() {
  const u32 number = spare_.exchange(0);
  if (number == 0) return take_slot();
  slot(number).since.store(std::time(nullptr), std::memory_order_relaxed);  // For display only.
  return number;
}

void Object::return_slot(u32 number) {
  if (cell(number).use != Use::idle) set_use(number, Use::idle);
  if (const u32 surplus = spare_.exchange(number); surplus != 0) free_slot(surplus);
}

Holder Object::holder_of(u32 number) const {
  const Slot& held = slot(number);
  return {.pid = static_cast<pid_t>(Process::Pid::get(held.process)),
          .label = held.label.load(),
          .tasks = cell(number).count,
          .address = held.address.load(),
          .since = std::chrono::sys_seconds(std::chrono::seconds(held.since)),
          .fingerprint = cell(number).needs_seat() ? fingerprint(cell(number).seat) : 0};
}

void Object::describe_waiter(u32 number, Status& status) const {
  const Holder who = holder_of(number);
  const bool daemon = cell(number).use == Use::watching;
  // On a Semaphore, the count is the number of slots that one caller wants.
  status.waiters += daemon && kind() != Kind::semaphore ? who.tasks : 1;
  status.waiting.push_back({who.pid, who.since, daemon, who.fingerprint, who.label});
}

Status Object::status() {
  check_file();
  settle();
  Status status{.name = name(),
                .kind = kind(),
                .linger = std::chrono::nanoseconds(identity().linger_ns),
                .size = shape().size};
  describe(status);
  for (u32 number = 1; number <= capacity(); ++number) {
    if (cell(number).is_waiter()) describe_waiter(number, status);
  }
  std::ranges::stable_sort(status.holders, {}, &Holder::since);
  std::ranges::stable_sort(status.waiting, {}, &Waiter::since);
  return status;
}

}  // namespace convene::shm
