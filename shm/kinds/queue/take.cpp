// The consumers' side of a Queue.

#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/queue/queue.hpp"
#include "shm/owner/daemon_log.hpp"

namespace convene::shm::queue {
namespace {

// A take that follows a pause looks for the dead, since its caller may have just killed a consumer and waited
// for it, which takes longer than this. Takes in quick succession look only once in each interval.
constexpr i64 pause_worth_a_look_ns = 100'000;
constexpr i64 look_interval_ns = 30'000'000;

// After this much has been freed, it is collected without waiting for a put.
constexpr u64 collect_interval = 4 << 20;

}  // namespace

void Queue::recover_if_due() {
  const i64 now = now_ns();
  const bool paused = now - last_take_.load(std::memory_order_relaxed) > pause_worth_a_look_ns;
  last_take_.store(now, std::memory_order_relaxed);
  if (!paused && now - last_look_.load(std::memory_order_relaxed) < look_interval_ns) return;
  last_look_.store(now, std::memory_order_relaxed);
  recover_throttled(paused ? Urgency::last_chance : Urgency::routine);
}

u64 Queue::count_waiting() const {
  const u64 taken = control().taken;
  u64 count = control().put - taken;
  for (u32 number = 1; control().returned != 0 && number <= capacity(); ++number)
    count += state_of(number).stage == Stage::returned ? 1 : 0;
  return count;
}

u64 Queue::oldest_item() const {
  u64 oldest = control().taken + 1;
  for (u32 number = 1; number <= capacity(); ++number) {
    const Stage stage = state_of(number).stage;
    if (stage == Stage::taken || stage == Stage::returned) oldest = std::min(oldest, item_id_of(number));
  }
  return oldest;
}

// Taking

Outcome Queue::try_take(std::string_view label, Taken& taken) {
  check_file_lately();
  if (!has_items()) return is_finished() ? Outcome::over : Outcome::not_yet;
  // A returned item brings its own slot, and a full tmpfs may have no other.
  BorrowedSlot own(*this, Side::take, control().returned == 0);
  Outcome outcome = Outcome::locked_out;
  with_lock(Side::take, [&] {
    if (control().returned != 0) [[unlikely]] {
      taken = take_returned(label);
    } else if (!has_items()) {
      outcome = Outcome::not_yet;
    } else if (const u32 number = own.number(); number != 0) {
      take_next(number, label, taken);
      own.give_to_item();
    }
    return nobody;
  });
  return taken.slot != 0 ? Outcome::over : outcome;
}

// The caller has seen that `put` counts another record.
[[gnu::always_inline]] inline Position Queue::next_record() {
  const Position head = Position::from(control().head);
  return head.extent != 0 && heap().word(head.address()) != Record::chunk_ends ? head : leave_chunks();
}

[[gnu::noinline]] Position Queue::leave_chunks() {
  Control& shared = control();
  Position head = head_position(shared.head);
  for (u64 steps = 0; heap().word(head.address()) == Record::chunk_ends; ++steps) {
    if (steps > heap().most_extents()) throw_corrupt("its list has no end");
    const Position next{heap().extent(head.extent).next};
    Transaction change(*this, Side::take);
    change.set(shared.head, next.pack());
    add_to_balance(change, head.extent, head.offset - sizeof(Extent));
    change.commit();
    head = next;
  }
  return head;
}

[[gnu::always_inline]] inline void Queue::take_next(u32 number, std::string_view label, Taken& taken) {
  Control& shared = control();
  const u64 id = shared.taken + 1;
  if (id > shared.known_put) shared.known_put.store(shared.put, std::memory_order_release);
  const Position head = next_record();
  const u64 record = heap().word(head.address());
  const Position position = Record::item_of(record, head);
  const std::string_view data = heap().item(position);
  Slot& held = slot(number);
  held.next_place.store(id, std::memory_order_relaxed);
  held.deadline.store(static_cast<i64>(position.pack()), std::memory_order_relaxed);
  held.since.store(std::time(nullptr), std::memory_order_relaxed);
  label.empty() ? held.label.clear() : held.label.store(label);

  Transaction change(*this, Side::take);
  change.set(shared.head, Position{head.extent, head.offset + Record::size_of(record)}.pack());
  change.set(shared.taken, id);
  change.set(number, held, {.stage = Stage::taken, .attempt = 1});
  // A large item lies in an extent of its own, so its record in the chunk has ended already.
  if (record >= Record::elsewhere) [[unlikely]]
    change.set(head.extent, &Extent::balance, heap().extent(head.extent).balance - Record::header);
  change.commit();
  taken = {data, id, 1, number};
}

// The taker becomes the owner of the item's slot. If it dies before the commit, the slot is disowned again,
// and is still in the list.
[[gnu::noinline]] Taken Queue::take_returned(std::string_view label) {
  const auto number = static_cast<u32>(control().returned);
  Slot& held = slot(number);
  const std::string_view data = heap().item(position_of(number));
  const ItemState before = state_of(number);
  const u32 attempt = std::max(before.attempt, before.attempt + 1);  // It stops at the largest number.
  held.process = Process::Seat::put(seat()) | Process::Pid::put(static_cast<u64>(pid()));
  tag_process(number, seat());
  held.since = std::time(nullptr);
  held.label.store(label);
  held.reason.clear();
  const u64 own = Cell{seat(), Use::running, static_cast<u32>(Side::take)}.pack();
  while (!held.cell.replace_value(held.cell.value(), own)) {
  }
  Transaction change(*this, Side::take);
  change.set(control().returned, before.link);
  change.set(number, {Stage::taken, before.deaths, attempt});
  change.commit();
  return {data, item_id_of(number), attempt, number};
}

// Ending

// Frees the extent if its balance reaches zero. The end of an item subtracts the size of its record. A large
// item's extent begins with that size. A chunk begins with zero, and gets the size of all its records when
// the head leaves it, so it is freed by that or by the end of its last item, whichever comes later.
[[gnu::always_inline]] inline void Queue::add_to_balance(Transaction& change, u64 extent, u64 amount) {
  Control& shared = control();
  const u64 balance = heap().extent(extent).balance + amount;
  change.set(extent, &Extent::balance, balance);
  if (balance != 0) return;
  change.set(extent, &Extent::next, ExtentStack::top(shared.freed));
  change.set(shared.freed, ExtentStack::pack(extent, ExtentStack::Count::get(shared.freed) + 1));
  const u64 before = shared.freed_memory.fetch_add(heap().extent(extent).memory);
  if (before / collect_interval != shared.freed_memory / collect_interval) want(put_sweep);
}

// Ends the item for good, and leaves its slot in the state `after`. Returns whom to wake. `ended` is written
// last, so whoever sees it also sees the failure.
[[gnu::always_inline]] inline u32 Queue::retire(u32 number, ItemState after, bool failed) {
  Control& shared = control();
  Slot& held = slot(number);
  const Position position = Position::from(static_cast<u64>(held.deadline.load()));
  const u64 length = heap().word(position.address());
  const u64 ended = shared.ended + 1;
  Transaction change(*this, Side::take);
  change.set(number, held, after);
  change.set(shared.refunded, shared.refunded + charge_for(length));
  add_to_balance(change, position.extent, -Record::size_for(length));
  if (failed) change.set(shared.failed, shared.failed + 1);
  change.set(shared.ended, ended);
  change.commit();
  if (ended != shared.known_put || ended != shared.put) return failed ? putters | finishers : putters;
  shared.drained_at.store(ended, std::memory_order_release);
  if (shared.closed != 0) want(put_sweep);  // A finished queue gives back its spare memory.
  return everybody;
}

void Queue::end(u32 number, Stage how, std::string_view reason) {
  check_not_removed();
  const auto end_at_once = [&] {
    const u32 whom = retire(number, {}, false);
    return_item_slot(Side::take, number);
    return whom;
  };
  if (how != Stage::done || !with_lock(Side::take, end_at_once)) end_slowly(number, how, reason);
}

// The item's fate is sealed by one store, and whoever holds the lock carries it out.
[[gnu::noinline]] void Queue::end_slowly(u32 number, Stage how, std::string_view reason) {
  slot(number).reason.store(reason);
  ItemState state = state_of(number);
  state.stage = how;
  slot(number).place = state.pack();
  if (how == Stage::failed || how == Stage::taken) {
    log_event(*this, [&] {
      const Holder who = holder_of(number);
      return to_string(Failure{.pid = who.pid,
                               .label = who.label,
                               .reason = slot(number).reason.load(),
                               .lost = how == Stage::taken,
                               .item_id = item_id_of(number)});
    });
  }
  const auto carry_out_now = [&] {
    disown(number);
    return carry_out(number);
  };
  // For `done`, the lock has just been tried in vain.
  if (how != Stage::done && with_lock(Side::take, carry_out_now)) return;
  disown(number);
  request_sweep(Side::take);
}

// For a slot that belongs to nobody. Returns whom to wake. Deaths are not counted under `max_attempts`, which
// stands for no limit.
u32 Queue::carry_out(u32 number) {
  ItemState state = state_of(number);
  u32 whom = takers;
  if (state.stage == Stage::taken && attempts() != max_attempts && ++state.deaths >= attempts()) {
    whom = record_failure(number, Stage::lost);
  } else if (state.stage == Stage::taken || state.stage == Stage::retried) {
    give_back(number, state);
  } else if (state.stage == Stage::failed) {
    whom = record_failure(number, Stage::recorded);
  } else if (state.stage == Stage::done) {
    whom = retire(number, {}, false);
  }
  if (!state_of(number).is_at_rest()) free_slot(number);
  return whom;
}

// The slot stays as the record, if one can be spared. Otherwise the failure is only counted.
u32 Queue::record_failure(u32 number, Stage stage) {
  const u64 earlier = control().failed;
  if (earlier >= max_records || !can_spare_a_slot()) return retire(number, {}, true);
  slot(number).address.store(summary_of(heap().item(position_of(number))));
  slot(number).ttl = std::chrono::system_clock::now().time_since_epoch().count();
  return retire(number, {.stage = stage, .link = static_cast<u32>(earlier)}, true);
}

// Inserts the slot into the `returned` list, which is sorted by id.
void Queue::give_back(u32 number, ItemState state) {
  u32 before = 0;
  state.stage = Stage::returned;
  state.link = static_cast<u32>(control().returned);
  for (u32 steps = 0; state.link != 0 && item_id_of(state.link) < item_id_of(number); ++steps) {
    if (steps > max_slots) throw_corrupt("its list has no end");
    before = std::exchange(state.link, state_of(state.link).link);
  }
  Transaction change(*this, Side::take);
  change.set(number, state);
  if (before == 0) {
    change.set(control().returned, number);
  } else {
    ItemState earlier = state_of(before);
    earlier.link = number;
    change.set(before, earlier);
  }
  change.commit();
}

}  // namespace convene::shm::queue
