#pragma once

// How a Queue's state changes: under one side's lock, by a transaction that a death cannot split.

#include "shm/kinds/queue/heap.hpp"
#include "shm/owner/object.hpp"

namespace convene::shm::queue {

/// A Queue's words, wherever in the file they lie.
class Store : public Object {
 public:
  /// Names a word in a journal, for every process.
  struct Address {
    using Region = Bits<0, 2>;
    using Index = Bits<2, 62>;
    enum : u64 { in_control, in_slot, in_heap };
  };

  Store(File& file, const Identity& identity, Role role);

  [[nodiscard]] Control& control() const { return *reinterpret_cast<Control*>(value()); }
  [[nodiscard]] Heap& heap() { return heap_; }
  [[nodiscard]] SideLock& lock_of(Side side) const {
    return side == Side::put ? control().put_lock : control().take_lock;
  }
  [[nodiscard]] ItemState state_of(u32 number) const { return ItemState::from(slot(number).place); }
  [[nodiscard]] u64 item_id_of(u32 number) const { return slot(number).next_place; }
  [[nodiscard]] Position position_of(u32 number) const {
    return Position::from(static_cast<u64>(slot(number).deadline.load()));
  }
  /// Where the next record lies, given a value of `head`.
  [[nodiscard]] Position head_position(u64 head) const {
    return head != 0 ? Position::from(head) : Position{control().first_chunk};
  }

  /// Makes the writes that a dead holder of the lock had committed.
  void replay(Journal& journal);

 private:
  [[nodiscard]] Atomic& word_at(u64 address);

  Heap heap_{*this};
};

/// Holds one side's lock, unless that stayed busy. Nothing sleeps for it: it is held for nanoseconds, so
/// whoever cannot get it finds its holder descheduled, stopped or dead, and comes back later.
class Locked {
 public:
  [[gnu::always_inline]] Locked(Store& store, Side side, int tries) : lock_(store.lock_of(side)) {
    const u64 seat = store.seat();
    const u64 own = SideLock::Seat::put(seat) | SideLock::Pid::put(static_cast<u64>(store.pid()));
    u64 holder = 0;
    held_ = lock_.holder.compare_exchange_strong(holder, own) || retry(lock_, own, tries);
  }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

  // No fence follows, which would double the lock's cost. So the holder's next load may come before others
  // see its changes: see `Queue::ask_for_ring`.
  ~Locked() {
    if (held_) lock_.holder.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  explicit operator bool() const { return held_; }

 private:
  [[nodiscard]] static bool retry(SideLock& lock, u64 own, int tries);

  SideLock& lock_;
  bool held_;
};

/// Writes that all happen, in order, or none of which does. Until `commit`, reads see none of them. Needs the
/// side's lock, and only one may be open under it. It is always inlined, which keeps it in registers.
///
/// The other side reads without that lock, and may reuse an extent as soon as a write has handed it over. So
/// the journal notes each write as it is made: a replay repeats at most the last one.
class Transaction {
 public:
  [[gnu::always_inline]] Transaction(Store& store, Side side)
      : store_(store), journal_(store.lock_of(side).journal) {}

  /// For a word of the Control.
  [[gnu::always_inline]] void set(Atomic& word, u64 value) {
    add(word, Store::Address::in_control, distance(&store_.control(), word), value);
  }
  [[gnu::always_inline]] void set(u32 number, Slot& slot, ItemState state) {
    add(slot.place, Store::Address::in_slot, number, state.pack());
  }
  void set(u32 number, ItemState state) { set(number, store_.slot(number), state); }
  [[gnu::always_inline]] void set(u64 extent, Atomic Extent::*field, u64 value) {
    Extent& header = store_.heap().extent(extent);
    add(header.*field, Store::Address::in_heap, extent + distance(&header, header.*field), value);
  }

  // The first store to `progress` commits. Release stores keep the order, and no fence is needed, since only
  // a death makes others read the journal.
  [[gnu::always_inline]] void commit() {
#pragma GCC unroll 8
    for (u32 next = 0; next < size_; ++next) {
      journal_.progress.store(Journal::Size::put(size_) | next, std::memory_order_release);
      words_[next]->store(journal_.entries[next].value.load(std::memory_order_relaxed),
                          std::memory_order_release);
    }
    journal_.progress.store(0, std::memory_order_release);
  }

 private:
  static u64 distance(const void* start, const Atomic& word) {
    return static_cast<u64>(reinterpret_cast<const char*>(&word) - static_cast<const char*>(start));
  }

  [[gnu::always_inline]] void add(Atomic& word, u64 region, u64 index, u64 value) {
    Journal::Entry& entry = journal_.entries[size_];
    entry.address.store(Store::Address::Index::put(index) | region, std::memory_order_release);
    entry.value.store(value, std::memory_order_release);
    words_[size_++] = &word;
  }

  Store& store_;
  Journal& journal_;
  std::array<Atomic*, std::tuple_size_v<decltype(Journal::entries)>> words_{};
  u32 size_ = 0;
};

}  // namespace convene::shm::queue
