// The producers' side of a Queue.

#include <sys/statvfs.h>

#include "shm/kinds/queue/queue.hpp"
#include "shm/kinds/queue/space.hpp"

namespace convene::shm::queue {
namespace {

// A slow item keeps its chunk's memory, so chunks are small unless the backlog is long. Then large ones waste
// less at their ends. An item of more than an eighth of a chunk gets an extent of its own.
constexpr u64 small_chunk = 64 << 10;
constexpr u64 large_chunk = 1 << 20;
constexpr u64 long_backlog = 16 << 20;
constexpr u64 always_small = small_chunk / 8;

// The header's `reservation`. The waiter's slot has its charge in `next_place`, and when it began to
// wait in `deadline`.
using RoomFor = Bits<48, 16>;
using RoomUntil = Bits<0, 48>;  // Monotonic milliseconds.

u64 in_milliseconds(Deadline time) { return static_cast<u64>(time.time_since_epoch().count()) / 1'000'000; }

[[noreturn, gnu::noinline]] void throw_closed(std::string_view name) {
  throw_error(Errc::closed, name, "it is closed, and takes no more items; put them into a new queue");
}

}  // namespace

inline void Queue::check_not_closed() const {
  if (control().closing != 0) [[unlikely]]
    throw_closed(name());
}

void Queue::close() {
  check_file();
  control().closing = 1;
  request_sweep(Side::put);
}

// Room

// Without the lock this may say yes wrongly, but never no.
[[gnu::always_inline]] inline bool Queue::has_room(u64 charge, u32 waiter) {
  Control& shared = control();
  const u64 needed = shared.charged + charge;
  if (needed > capacity_in_bytes() + shared.known_refunded) {
    const u64 refunded = shared.refunded;
    if (needed > capacity_in_bytes() + refunded) return false;
    shared.known_refunded.store(refunded, std::memory_order_relaxed);  // A stale value only costs a load.
  }
  return header().reservation.load() == 0 || !is_reserved_against(waiter, needed);
}

// A process that holds an item is never held back. It may have to put before it can end that item, and the
// waiter needs the item's room.
[[gnu::noinline]] bool Queue::is_reserved_against(u32 waiter, u64 needed) {
  u64 seen = header().reservation;
  if (seen == 0 || RoomFor::get(seen) == waiter) return false;
  if (in_milliseconds(Clock::now()) > RoomUntil::get(seen)) {
    if (header().reservation.compare_exchange_strong(seen, 0)) wake(putters);
    return false;
  }
  const u64 reserved = slot(RoomFor::get32(seen)).next_place;
  return needed + reserved > capacity_in_bytes() + control().refunded && !holds_an_item();
}

bool Queue::holds_an_item() const {
  for (u32 number = 1; number <= capacity(); ++number) {
    if (is_mine(cell(number).seat) && state_of(number).stage == Stage::taken) return true;
  }
  return false;
}

bool Queue::may_reserve(u32 waiter) const {
  const u32 rival = RoomFor::get32(header().reservation);
  return rival == 0 || slot(rival).deadline >= slot(waiter).deadline;
}

void Queue::reserve_room(u32 waiter, Deadline until) {
  header().reservation = RoomFor::put(waiter) | RoomUntil::put(in_milliseconds(until));
}

void Queue::end_reservation(u32 waiter) {
  u64 seen = header().reservation;
  if (RoomFor::get(seen) == waiter && header().reservation.compare_exchange_strong(seen, 0)) wake(putters);
}

// The list

u64 Queue::chunk_size() const {
  const u64 refunded = control().refunded;
  return control().charged - refunded > long_backlog ? large_chunk : small_chunk;
}

// On a small tmpfs, what one queue keeps must leave room for the others.
u64 Queue::most_spare_memory() const {
  constexpr u64 most = 64 << 20;
  struct statvfs system {};
  const std::string directory = path().substr(0, path().rfind('/') + 1);  // A new file has no name yet.
  const bool limited = statvfs(directory.c_str(), &system) == 0 && system.f_blocks != 0;
  return limited ? std::min<u64>(most, system.f_blocks * system.f_frsize / 16) : most;
}

// How much memory free extents may keep: enough for a queue that swings between full and empty to need no
// system call.
u64 Queue::spare_memory() const {
  return is_finished() ? 0 : std::min(capacity_in_bytes() * 5 / 4 + 2 * small_chunk, most_spare_);
}

// For a full tmpfs. False if the lock was busy.
bool Queue::free_spare_memory() {
  return with_lock(Side::put, [&] {
    Space(*this).collect(0);
    return nobody;
  });
}

// A chunk always keeps room for the word that ends it. A record may need a large chunk even though the
// backlog is short by now, since its item counted as small while the backlog was long.
[[gnu::always_inline]] inline Position Queue::make_room_for(u64 record) {
  if (Position::from(control().tail).address() + record + Record::header > control().tail_end) [[unlikely]]
    add_chunk(record > small_chunk / 2 ? large_chunk : chunk_size());
  return Position::from(control().tail);
}

// The writes outside the transaction are safe, since consumers read them only once `put` counts a later item.
// If the tmpfs is full, the second try follows the release of all spare memory.
[[gnu::noinline]] void Queue::add_chunk(u64 size) {
  Control& shared = control();
  Space space(*this);
  for (const u64 spare : {spare_memory(), u64{0}}) {
    space.collect(spare);
    Transaction change(*this, Side::put);
    const u64 chunk = space.allocate(change, size);
    const u64 memory = chunk != 0 ? space.give_memory(chunk, size) : 0;
    if (memory == 0) continue;
    change.set(chunk, &Extent::memory, memory);
    heap().extent(chunk).balance = 0;
    if (shared.tail == 0) {
      shared.first_chunk = chunk;
    } else {
      const Position tail = Position::from(shared.tail);
      heap().word(tail.address()) = Record::chunk_ends;
      heap().extent(tail.extent).next = chunk;
    }
    change.set(shared.tail, Position{chunk}.pack());
    change.set(shared.tail_end, chunk + size);
    return change.commit();
  }
  throw_no_slot(Errc::no_space);
}

// Putting

[[gnu::always_inline]] inline void Queue::write_record(Position position, std::string_view data) {
  char* const record = heap().at(position.address(), Record::size_for(data.size()));
  reinterpret_cast<Atomic*>(record)->store(data.size(), std::memory_order_relaxed);
  std::copy(data.begin(), data.end(), record + Record::header);
}

Outcome Queue::try_put(std::string_view data, u32& filling, u32 waiter) {
  check_file_lately();
  if (filling != 0) return finish_large(filling);
  check_not_closed();
  if (data.size() > capacity_in_bytes()) [[unlikely]] {
    throw_error(Errc::limit_reached, name(),
                "an item of " + std::to_string(data.size()) + " bytes is larger than its capacity of " +
                    std::to_string(capacity_in_bytes()) + "; split the item, or make a larger queue");
  }
  if (!has_room(charge_for(data.size()), waiter)) return Outcome::not_yet;
  if (data.size() <= always_small || data.size() <= chunk_size() / 8) return put_small(data, waiter);
  return begin_large(data, filling, waiter);
}

bool Queue::try_put_small(std::string_view data) {
  check_file_lately();
  return data.size() <= always_small && has_room(charge_for(data.size()), 0) &&
         put_small(data, 0) == Outcome::over;
}

Outcome Queue::put_small(std::string_view data, u32 waiter) {
  Outcome outcome = Outcome::locked_out;
  with_lock(Side::put, [&] {
    check_not_closed();
    outcome = Outcome::not_yet;
    if (!has_room(charge_for(data.size()), waiter)) return nobody;
    const u64 size = Record::size_for(data.size());
    const Position tail = make_room_for(size);
    write_record(tail, data);

    Control& shared = control();
    Transaction change(*this, Side::put);
    change.set(shared.tail, Position{tail.extent, tail.offset + size}.pack());
    change.set(shared.charged, shared.charged + charge_for(data.size()));
    change.set(shared.put, shared.put + 1);
    change.commit();
    outcome = Outcome::over;
    return takers;
  });
  return outcome;
}

// Takes the room and an extent under the lock, with the same two tries as `add_chunk`.
[[gnu::noinline]] Outcome Queue::begin_large(std::string_view data, u32& filling, u32 waiter) {
  BorrowedSlot own(*this, Side::put, true);
  Outcome outcome = Outcome::locked_out;
  with_lock(Side::put, [&] {
    const u32 number = own.number();
    if (number == 0) return nobody;
    outcome = Outcome::not_yet;
    if (!has_room(data.size(), waiter)) return nobody;
    Space space(*this);
    for (const u64 spare : {spare_memory(), u64{0}}) {
      space.collect(spare);
      Transaction change(*this, Side::put);
      const u64 extent = space.allocate(change, sizeof(Extent) + Record::size_for(data.size()));
      if (extent == 0) continue;
      slot(number).next_place = data.size();
      slot(number).deadline = static_cast<i64>(Position{extent}.pack());
      change.set(control().charged, control().charged + data.size());
      change.set(number, {Stage::filling});
      change.commit();
      own.give_to_item();
      filling = number;
      return nobody;
    }
    throw_no_slot(Errc::no_space);
  });
  if (filling == 0) return outcome;
  fill(position_of(filling), data);
  return finish_large(filling);
}

// Without the lock, since it takes as long as the item is.
void Queue::fill(Position position, std::string_view data) {
  Space space(*this);
  const u64 record = Record::size_for(data.size());
  u64 memory = space.give_memory(position.extent, position.offset + record);
  if (memory == 0 && free_spare_memory())
    memory = space.give_memory(position.extent, position.offset + record);
  if (memory == 0) throw_no_slot(Errc::no_space);
  heap().extent(position.extent).memory.store(memory, std::memory_order_release);
  heap().extent(position.extent).balance.store(record, std::memory_order_release);
  write_record(position, data);
}

Outcome Queue::finish_large(u32& filling) {
  const u32 number = filling;
  with_lock(Side::put, [&] {
    check_not_closed();
    const Position tail = make_room_for(Record::header);
    heap().word(tail.address()) = Record::elsewhere | position_of(number).extent;
    Transaction change(*this, Side::put);
    change.set(control().tail, Position{tail.extent, tail.offset + Record::header}.pack());
    change.set(number, {});
    change.set(control().put, control().put + 1);
    change.commit();
    return_item_slot(Side::put, std::exchange(filling, 0));
    return takers;
  });
  return filling == 0 ? Outcome::over : Outcome::locked_out;
}

void Queue::abandon(u32 filling) {
  disown(filling);
  request_sweep(Side::put);
}

void Queue::drop_filling(u32 number) {
  if (state_of(number).stage == Stage::filling) {
    Transaction change(*this, Side::put);
    Space(*this).discard(change, position_of(number).extent);
    change.set(control().charged, control().charged - slot(number).next_place);
    change.set(number, {});
    change.commit();
  }
  free_slot(number);
}

}  // namespace convene::shm::queue
