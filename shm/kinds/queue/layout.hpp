#pragma once

// What a Queue's file holds beyond a plain segment. docs/architecture.md describes the protocol.
//
//   Header | Control | Slot 1, Slot 2, ... | heap
//
// The heap is a sequence of *extents*, each of a power of two in size, and the file grows with it. An extent
// is a *chunk* of the list in which items wait, or holds one large item, or is free.

#include "shm/segment/layout.hpp"

namespace convene::shm::queue {

using Atomic = std::atomic<u64>;

/// The value of the header's word, which never changes.
using Capacity = Bits<0, 48>;
using Attempts = Bits<48, 16>;

/// Producers and consumers each have a lock, and write only their own side's state. A slot's `count` is the
/// side that it belongs to.
enum class Side : u32 { put = 1, take = 2 };

/// The writes of one change. Once `progress` is set they will all be made, by the lock's next holder if need
/// be.
struct Journal {
  using Next = Bits<0, 8>;
  using Size = Bits<8, 8>;
  struct Entry {
    Atomic address, value;
  };

  Atomic progress;
  std::array<Entry, 8> entries;
};

struct SideLock {
  using Pid = Bits<0, 22>;
  using Seat = Bits<24, 40>;

  Atomic holder;  // 0 while it is free.
  Journal journal;
};

/// Bits of `Control::attention`: requests that every process looks at after it has let go of a lock.
enum Attention : u32 {
  nobody = 0,
  takers = 1,     // A waiter asks to be woken: for an item,
  putters = 2,    // for room,
  finishers = 4,  // or for the end of all items.
  everybody = takers | putters | finishers,
  put_sweep = 8,  // Somebody has left work for the holder of that side's lock.
  take_sweep = 16,
};

/// Class n has the extents of 2^n bytes.
inline constexpr u32 size_classes = 42;

/// An item's *charge* is its length, or 1 if it is empty. Totals only grow, except that a put that is given
/// up takes its charge back. A word that the other side polls has a cache line to itself, and that side keeps
/// a `known_` copy, so that it reads the word only when the copy is not enough.
struct Control {
  alignas(64) std::atomic<u32> attention;
  std::atomic<u32> closing;  // Somebody has called `close`,
  std::atomic<u32> closed;   // and no put can still be under way.

  // Under the put lock.
  alignas(64) SideLock put_lock;
  Atomic tail;             // The Position of the next record, or 0 before the first.
  Atomic tail_end;         // The end of its chunk.
  Atomic charged;          // The total charge of all items that were put, or are being put.
  Atomic known_refunded;   // At most `refunded`.
  alignas(64) Atomic put;  // How many items were put, which is also the last one's id.
  alignas(64) Atomic first_chunk;
  Atomic heap_used;
  Atomic collected;                       // How many of the `freed` extents are back in the free lists,
  Atomic to_collect;                      // and those being moved there, in the same form as `freed`.
  Atomic spare;                           // The memory of the warm extents.
  Atomic last_trimmed;                    // Hint: the size class that last had to give up memory.
  std::array<Atomic, size_classes> warm;  // Lists of free extents that still have their memory,
  std::array<Atomic, size_classes> cold;  // and of those that have only their first page.

  // Under the take lock.
  alignas(64) SideLock take_lock;
  Atomic head;       // The Position of the next record, or 0 before the first.
  Atomic taken;      // How many items have left the list.
  Atomic known_put;  // At most `put`.
  Atomic returned;   // The first slot of a list of items that were given back, by rising id.
  Atomic ended;
  alignas(64) Atomic refunded;  // The total charge of the items that have ended.
  alignas(64) Atomic freed;     // The extents that no item needs any more: see ExtentStack.
  Atomic freed_memory;          // Hint: the memory of all that were ever freed.
  Atomic failed;
  Atomic drained_at;  // The last value of `ended` that was seen to equal `put`.
};

/// The start of an extent.
struct alignas(64) Extent {
  Atomic size_class;
  Atomic memory;   // At least this many bytes have pages.
  Atomic next;     // In whichever list it is.
  Atomic balance;  // Reaches zero when the extent is no longer needed: see `Queue::add_to_balance`.
};

/// One word for a list of extents: the first, which links the rest by `next`, and a count that wraps.
struct ExtentStack {
  using Page = Bits<0, 36>;
  using Count = Bits<36, 28>;
  static u64 pack(u64 top, u64 count) { return Page::put(top >> 12) | Count::put(count); }
  static u64 top(u64 stack) { return Page::get(stack) << 12; }
};

/// Where a record lies in the heap.
struct Position {
  u64 extent = 0;
  u64 offset = sizeof(Extent);

  using Offset = Bits<0, 24>;
  using Page = Bits<24, 36>;
  static Position from(u64 word) { return {Page::get(word) << 12, Offset::get(word)}; }
  [[nodiscard]] u64 pack() const { return Page::put(extent >> 12) | Offset::put(offset); }
  [[nodiscard]] u64 address() const { return extent + offset; }
};

/// A record begins with one word. That is the length of the item that follows it, or one of the two marks.
struct Record {
  static constexpr u64 header = sizeof(u64);
  static constexpr u64 elsewhere = u64{1} << 63;  // Plus the extent whose one record has the item.
  static constexpr u64 chunk_ends = ~u64{0};

  static constexpr u64 size_for(u64 length) { return header + round_up(length, header); }
  static constexpr u64 size_of(u64 word) { return word >= elsewhere ? header : size_for(word); }
  static Position item_of(u64 word, Position here) {
    return word >= elsewhere ? Position{word - elsewhere} : here;
  }
};

/// What has become of the item in a slot.
enum class Stage : u32 {
  empty,     // The slot has no item.
  filling,   // Its producer is copying a large item.
  taken,     // Its consumer is at work. If the slot has no owner, the consumer has died.
  done,      // These three are the consumer's decision,
  failed,    // which a holder of the take lock
  retried,   // has yet to carry out.
  returned,  // It waits to be taken again.
  recorded,  // The record of a failed item,
  lost,      // or of one that has used up its attempts.
};

/// A Queue gives its own meanings to the fields of an item's Slot:
///
///   place       this ItemState
///   next_place  the item's id, or its charge while it is filling
///   deadline    the item's Position
///   address     a failed item's summary
///   ttl         the time of that failure
struct ItemState {
  Stage stage = Stage::empty;
  u32 deaths = 0;
  u32 attempt = 0;
  u32 link = 0;  // The next returned slot, or for a failed item how many failed before it.

  using StageBits = Bits<0, 4>;
  using Deaths = Bits<4, 12>;
  using Link = Bits<16, 16>;
  using Attempt = Bits<32, 32>;
  static ItemState from(u64 word) {
    return {static_cast<Stage>(StageBits::get(word)), Deaths::get32(word), Attempt::get32(word),
            Link::get32(word)};
  }
  [[nodiscard]] u64 pack() const {
    return StageBits::put(static_cast<u64>(stage)) | Deaths::put(deaths) | Attempt::put(attempt) |
           Link::put(link);
  }
  /// Whether a sweep leaves the slot as it is, though it has no owner.
  [[nodiscard]] bool is_at_rest() const { return stage >= Stage::returned; }
};

static_assert(sizeof(Control) == 1408 && sizeof(Extent) == 64);

}  // namespace convene::shm::queue
