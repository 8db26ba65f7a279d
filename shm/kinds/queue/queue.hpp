#pragma once

#include <convene/options.hpp>
#include <optional>

#include "shm/kinds/queue/store.hpp"

namespace convene::shm::queue {

/// How an attempt that never blocks has ended.
enum class Outcome {
  over,
  not_yet,     // A change that may help will wake a waiter.
  locked_out,  // The lock was busy, or a taker found no slot. Nobody announces the end of that, so poll.
};

/// An item that this process holds.
struct Taken {
  std::string_view data{};
  u64 id = 0;
  u32 attempt = 0;
  u32 slot = 0;  // 0 stands for the end of the queue.
};

/// A Queue. Items wait in a list of chunks, and each one that is taken has a slot. A slot that its owner has
/// left, or died in, belongs to nobody until the next *sweep* under its side's lock deals with it.
class Queue final : public Store {
 public:
  static constexpr Kind own_kind = Kind::queue;

  /// Throws for a bad capacity or number of attempts.
  static Blueprint blueprint(std::string_view name, const Options& options);
  /// Throws `wrong_kind` if `options` gives another capacity or number of attempts than it was made with.
  void check_options(const Options& options) const;

  using Store::Store;

  [[nodiscard]] u64 capacity_in_bytes() const { return Capacity::get(terms_); }
  [[nodiscard]] u32 attempts() const { return Attempts::get32(terms_); }

  // Putting, in put.cpp.

  /// A large item is copied without the lock, under a slot that is kept in `filling` until it is in the list.
  /// `waiter` is the caller's own slot, if it has one. Throws `closed`, `no_space` or `limit_reached`.
  [[nodiscard]] Outcome try_put(std::string_view data, u32& filling, u32 waiter = 0);
  /// The common case of that. After false, call `try_put`.
  [[nodiscard]] bool try_put_small(std::string_view data);
  /// Gives up the large item that `try_put` has begun, and its room.
  void abandon(u32 filling);
  /// Keeps other puts from using the room that the waiter's item needs.
  void reserve_room(u32 waiter, Deadline until);
  /// False if one that has waited longer has the reservation.
  [[nodiscard]] bool may_reserve(u32 waiter) const;
  void end_reservation(u32 waiter);
  void close();

  // Taking, in take.cpp.

  /// Call once before each take, so that it finds a dead consumer's item at the front.
  void look_for_dead_holders() {
    if (control().taken.load() != control().ended.load()) recover_if_due();
  }
  /// Leaves `taken` as it is at the end of the queue.
  [[nodiscard]] Outcome try_take(std::string_view label, Taken& taken);
  /// `how` is `done`, `failed`, `retried`, or `taken` to count a death. Never waits: if the lock is busy, its
  /// holder does the rest.
  void end(u32 number, Stage how, std::string_view reason = {});

  [[nodiscard]] bool has_items() const {
    const Control& shared = control();
    const u64 taken = shared.taken;
    return taken < shared.known_put || shared.returned != 0 || taken < shared.put;
  }
  /// Whether every item has ended.
  [[nodiscard]] bool is_drained() const {
    const u64 ended = control().ended;
    return ended == control().put;
  }
  [[nodiscard]] bool is_finished() const { return control().closed != 0 && is_drained(); }
  /// Exact only while nobody changes the queue. An item that is given back counts once it has been swept.
  [[nodiscard]] u64 count_waiting() const;
  /// The id of the oldest item that has not ended, or of the next to be put.
  [[nodiscard]] u64 oldest_item() const;

  // Waking, sweeps and recovery, in upkeep.cpp.

  /// The caller then looks at the state once more: either it sees a change, or the changer sees this.
  void ask_for_ring(Attention waiters) const;
  void want(Attention bits) const { control().attention |= bits; }
  /// Rings those of `whom` who have asked for it. One taker is enough, since it passes the ring on.
  void wake(u32 whom);

  /// Whether a slot can be spared for other uses than a taken item. May grow the table.
  [[nodiscard]] bool can_spare_a_slot() const;

  // Reports, in describe.cpp.

  [[nodiscard]] std::vector<Failure> failures() const;

  [[nodiscard]] Shape shape() const override { return {own_kind, static_cast<i64>(capacity_in_bytes())}; }
  void settle() override {}
  [[nodiscard]] LeaseSummary leases() const override { return {}; }
  void extend_leases() override {}

 private:
  // Enough to outlast a holder that is running: about 10 µs.
  static constexpr int lock_tries = 6;
  // So that consumers can drain a queue on a full tmpfs, it is made with some slots, and all other uses leave
  // a few of them free.
  static constexpr u32 first_slots = 20;
  static constexpr u32 slots_for_takers = 8;

  /// Runs `body` under the side's lock, and then attends to the waiters that it returns. False if the lock
  /// stayed busy.
  template <class Body>
  bool with_lock(Side side, Body body);
  /// Only locks, finishes a dead holder's transaction, and runs `body`.
  template <class Body>
  bool try_locked(Side side, int tries, Body body);
  /// What follows an unlock: does the sweeps that others have asked for, and wakes `whom`.
  void attend(u32 whom, int tries = 1);
  [[nodiscard]] u32 sweep_as_requested(int tries);
  void request_sweep(Side side);
  void sweep(Side side);
  [[nodiscard]] bool needs_sweep(Side side) const;
  [[nodiscard]] bool awaits_sweep(u32 number, Side side) const;

  [[nodiscard]] KeptSlot& kept(Side side) { return side == Side::put ? kept_for_put_ : kept_; }
  class BorrowedSlot;
  [[nodiscard]] u32 take_item_slot(Side side);
  void return_item_slot(Side side, u32 number);
  void disown(u32 number);

  [[nodiscard]] bool has_room(u64 charge, u32 waiter);
  [[nodiscard]] bool is_reserved_against(u32 waiter, u64 needed);
  [[nodiscard]] bool holds_an_item() const;
  [[nodiscard]] u64 chunk_size() const;
  [[nodiscard]] u64 most_spare_memory() const;
  [[nodiscard]] u64 spare_memory() const;
  [[nodiscard]] bool free_spare_memory();
  [[nodiscard]] Position make_room_for(u64 record);
  void add_chunk(u64 size);
  void write_record(Position position, std::string_view data);
  [[nodiscard]] Outcome put_small(std::string_view data, u32 waiter);
  [[nodiscard]] Outcome begin_large(std::string_view data, u32& filling, u32 waiter);
  void fill(Position position, std::string_view data);
  [[nodiscard]] Outcome finish_large(u32& filling);
  void drop_filling(u32 number);
  void check_not_closed() const;

  void recover_if_due();
  [[nodiscard]] Position next_record();
  [[nodiscard]] Position leave_chunks();
  void take_next(u32 number, std::string_view label, Taken& taken);
  [[nodiscard]] Taken take_returned(std::string_view label);
  void add_to_balance(Transaction& change, u64 extent, u64 amount);
  [[nodiscard]] u32 retire(u32 number, ItemState after, bool failed);
  [[nodiscard]] u32 carry_out(u32 number);
  [[nodiscard]] u32 record_failure(u32 number, Stage stage);
  void give_back(u32 number, ItemState state);
  void end_slowly(u32 number, Stage how, std::string_view reason);

  void describe_items(Status& status);

  void recover_held(Probe& probe, Search search, Recoveries& done) override;
  [[nodiscard]] bool has_dead_holder(Probe& probe) const override;
  void describe(Status& status) override;
  void let_go() override;

  u64 terms_ = header().word.value();
  u64 most_spare_ = most_spare_memory();
  KeptSlot kept_for_put_;
  std::atomic<i64> last_take_{0};  // When this process last began a take while items were held,
  std::atomic<i64> last_look_{0};  // and last asked for a search for the dead.
};

/// An item's first and last bytes, as text for reports.
[[nodiscard]] std::string summary_of(std::string_view data);

inline u64 charge_for(u64 length) { return std::max<u64>(length, 1); }

template <class Body>
[[gnu::always_inline]] inline bool Queue::try_locked(Side side, int tries, Body body) {
  const Locked locked(*this, side, tries);
  if (!locked) return false;
  if (lock_of(side).journal.progress.load() != 0) [[unlikely]]
    replay(lock_of(side).journal);
  body();
  return true;
}

template <class Body>
[[gnu::always_inline]] inline bool Queue::with_lock(Side side, Body body) {
  u32 whom = nobody;
  try {
    if (!try_locked(side, lock_tries, [&] { whom = body(); })) return false;
  } catch (const Error&) {
    attend(nobody);
    throw;
  }
  if ((control().attention.load() & (whom | put_sweep | take_sweep)) != 0) [[unlikely]]
    attend(whom);
  return true;
}

/// A slot for one item. A process keeps one for each side, under that side's lock. If there is none, a new
/// one is taken before the lock, since that may take long.
class Queue::BorrowedSlot {
 public:
  BorrowedSlot(Queue& queue, Side side, bool needed) : queue_(queue), kept_(queue.kept(side)) {
    if (needed && kept_.get() == 0) [[unlikely]]
      fresh_ = queue_.take_item_slot(side);
  }
  BorrowedSlot(const BorrowedSlot&) = delete;
  BorrowedSlot& operator=(const BorrowedSlot&) = delete;
  ~BorrowedSlot() {
    if (fresh_ != 0) ignoring_errors([&] { queue_.free_slot(fresh_); });
  }

  /// These need the lock. The number is 0 if another thread has used the kept slot, or if a consumer has
  /// found the tmpfs full.
  [[nodiscard]] u32 number() const { return fresh_ != 0 ? fresh_ : kept_.get(); }
  void give_to_item() {
    if (std::exchange(fresh_, 0) == 0) kept_.set(0);
  }

 private:
  Queue& queue_;
  KeptSlot& kept_;
  u32 fresh_ = 0;
};

inline void Queue::return_item_slot(Side side, u32 number) {
  if (kept(side).get() != 0) return free_slot(number);
  kept(side).set(number);
}

}  // namespace convene::shm::queue
