#pragma once

// What a segment holds. Released segments must stay readable: change the meaning of any byte here only
// together with a new format and a migration.
//
//   Header | value and its backup (Shared, Semaphore and Queue only) | Slot 1, Slot 2, ...
//
// The file is sparse. Its pages are reserved up to `capacity` slots, and nobody touches the rest.

#include <semaphore.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <convene/status.hpp>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>

#include "shm/base/text.hpp"
#include "shm/segment/atomic_pair.hpp"

namespace convene::shm {

inline constexpr std::array<char, 8> segment_magic{'c', 'o', 'n', 'v', 'e', 'n', 'e', '\0'};

/// All formats have the same layout. An object has the lowest one whose programs would not misread it.
inline constexpr u32 first_format = 1;
inline constexpr u32 second_format = 2;  // Named members, a size, or a kind after Shared.
inline constexpr u32 third_format = 3;   // Anything that version 0.2 lacks.

// The layout of `sem_t` belongs to the C library.
#if defined(__GLIBC__)
inline constexpr u32 this_abi = 0x100 + sizeof(void*);
#else
inline constexpr u32 this_abi = 0x200 + sizeof(void*);
#endif

/// Slots are numbered from 1; 0 is "none".
inline constexpr u32 max_slots = 65'535;

/// The bytes of the file that carry OFD locks.
inline constexpr i64 open_byte = 0;        // Read-locked by every process that has the object open.
inline constexpr i64 unlink_byte = 1;      // Write-locked by whoever is unlinking the name.
inline constexpr i64 first_seat_byte = 2;  // Plus a seat's number: write-locked while that process lives.

/// Written before the name appears. Only `Segment::extend_format` changes it later.
struct Identity {
  std::array<char, 8> magic = segment_magic;
  u32 format = first_format;
  u32 abi = this_abi;
  Kind kind = Kind::wait_group;
  u32 value_size = 0;
  u32 value_alignment = 0;
  u32 checksum = 0;  // Of this struct in the first format, with the checksum at zero.
  u64 id = 0;        // Random: tells this object from earlier ones of its name.
  i64 linger_ns = 0;
};

/// The `life` of an object that has ended. Nothing follows it.
inline constexpr u64 life_ended = 3;

/// Atomics are sequentially consistent unless a use says why not. A "hint" may be wrong at the cost of time.
struct Header {
  Identity identity;
  std::atomic<u64> life;      // See life.hpp.
  std::atomic<u32> capacity;  // Slots whose pages are reserved. Only grows.
  u32 first_members;          // The digest of the members that it was made with. 0 if made by version 0.2.

  // The word of every kind but the locks (see commit.hpp), and the cells that its changes are settled into.
  alignas(64) AtomicPair word;
  // A cell's stamp is the version of the change that it describes.
  AtomicPair released;   // The last zero that was waited for, or the last broadcast. Value: `failures.stamp`.
  AtomicPair failures;   // The last failure. Value: running totals, see failure_records.hpp.
  AtomicPair cleared;    // `failures` as it stood at the last clear.
  AtomicPair idled;      // The last end of all running tasks that was waited for. Value: `failures.stamp`.
  AtomicPair receipted;  // The last change that had a receipt.
  AtomicPair signals;    // A Cond's last signal. Value: the first of its run, see cond_queue.cpp.
                         // For the kinds with a limit, the last resize: see `Tasks::resized`.
  AtomicPair vacancies;  // The last change to the vacancies. Value: how many there are.

  // A Mutex or Shared: see lock.hpp.
  alignas(64) std::atomic<u64> lock;
  std::atomic<u64> reservation;  // Hint: whose turn is next. See lock.cpp, room_queue.hpp and queue/put.cpp.
  std::atomic<u32> wake_wanted;  // Hint: the next unlock should wake a sleeper.
  std::atomic<u32> last_woken;   // Hint: where the search for a sleeper starts.

  u64 token_base;             // What a Semaphore adds to a version to make a token. Never changes.
  AtomicPair retaken;         // The last vacancy that was filled. Value: how many have been.
  AtomicPair retaken_before;  // That number as it stood when a Barrier's phase began. Stamp: 1 + the phase.

  alignas(64) std::atomic<u32> sleepers;        // Hint: never below the number of slots with `asleep` set.
  std::array<std::atomic<u32>, 15> last_turns;  // Hint: when a waiter last ran on a core. See yield_ban.cpp.

  alignas(64) std::atomic<u64> draws;  // The source of seat numbers.
  std::atomic<u32> last_taken;         // Hint: where the search for a free slot starts.
  std::atomic<u32> lookout;            // Hint: the slot of the sleeper that keeps the quick tick in a crowd.
  std::atomic<i64> probed_at;          // Hint: when a waiter last looked for the dead,
  std::atomic<i64> probe_cost;         // and how many nanoseconds that took.
  std::atomic<i64> yield_ban_end;      // Hint: until when waiters should not yield,
  std::atomic<i64> yield_ban_length;   // and for how long in all.
  i64 replace_within;                  // How many nanoseconds a vacancy lasts, or 0. Never changes.
  std::atomic<u64> last_join;          // When a Barrier's newest member came: see `Moment`.

  // Version 0.1 leaves the rest at zero, and never reads it.
  alignas(64) AtomicPair expected;  // The last change to the expected members. Value: how many there are.
  AtomicPair quiet;         // When a waiter first saw that no task runs. Stamp: 1 + the version since which.
  AtomicPair good_zero;     // The last successful zero, so that a slow waiter is not told of a later failure.
  std::atomic<u64> phases;  // A Barrier's completed phases, rounded down: see barrier.hpp.
  u32 size;                 // A group's limit, a Semaphore's slots or a Barrier's parties, as made.
  std::atomic<u32> common_bell;  // A futex that wakes many sleepers at once: see doorbell.hpp.

  // Who waits for room under a limit: see room_queue.hpp.
  alignas(64) AtomicPair first_place;  // The stamp counts its changes.
  std::atomic<u64> last_place;
  std::atomic<u64> offer;   // Hint: by when the first waiter must take the free room, or be passed over.
  std::atomic<u32> lapses;  // Hint: how many in a row have been passed over.

  std::atomic<u32> ever_watched;  // Until this is set, ringing a Barrier needs no search for watchers.
  std::atomic<u64> dying;  // The seat and slot of a group's task that is sure to be lost: see losses.cpp.
  std::atomic<u32> wants_early_notice;  // Hint: a wait here ends at the first death. See suspects.cpp.
  std::atomic<u32> alarm;               // Hint: a process has begun to exit, so a waiter should look.

  std::atomic<std::uint16_t> extra_windows;  // How far the search for a member goes: see members.hpp.
  std::atomic<std::uint16_t> exits_noted;    // Hint: changes when a failure's cause may have become known.
  std::atomic<u32> relay;  // Who wakes those of a group's waiters that sleep on `common_bell`.
};

enum class Use : u32 {
  free,
  idle,       // Taken, but holds nothing that others depend on.
  running,    // `count` tasks of a local process.
  leased,     // One task that lives until the slot's `deadline`, whatever becomes of the seat.
  failed,     // The record of a failed task, or a vacancy. Belongs to nobody.
  lost,       // The record of `count` lost tasks, or a vacancy. Belongs to nobody.
  waiting,    // A waiter on any kind but Cond.
  watching,   // A daemon that waits for `count` remote callers.
  queued,     // A Cond waiter. The stamp is its ticket.
  signalled,  // A Cond waiter that has not yet retaken its lock.
  expected,   // A named member that has not come, or a Queue's item that has no owner. Belongs to nobody.
};

/// The value of a slot's cell. Its stamp is the version of the last change that named the slot.
struct Cell {
  u64 seat = 0;
  Use use = Use::free;
  u32 count = 0;

  using Count = Bits<0, 20>;
  using UseBits = Bits<20, 4>;
  using Seat = Bits<24, 40>;
  static Cell from(u64 value) {
    return {Seat::get(value), static_cast<Use>(UseBits::get(value)), Count::get32(value)};
  }
  [[nodiscard]] u64 pack() const {
    return Seat::put(seat) | UseBits::put(static_cast<u64>(use)) | Count::put(count);
  }
  /// How much room its one task takes or will take. A permit's `count` is set before the permit begins.
  [[nodiscard]] u32 units() const { return std::max(count, 1U); }
  [[nodiscard]] bool holds_tasks() const { return use == Use::running || use == Use::leased; }
  [[nodiscard]] bool has_failed() const { return use == Use::failed || use == Use::lost; }
  [[nodiscard]] bool is_record() const { return has_failed() && count != 0; }
  /// A member's record that does not count yet, since it may be replaced. Its `seat` says until when, in
  /// monotonic milliseconds.
  [[nodiscard]] bool is_vacancy() const { return has_failed() && count == 0; }
  /// Whether the slot is to be recovered once its seat is dead.
  [[nodiscard]] bool needs_seat() const {
    return use != Use::free && use != Use::leased && use != Use::expected && !has_failed();
  }
  [[nodiscard]] bool is_waiter() const { return use == Use::waiting || use == Use::watching; }
};

/// A slot's `process`. The seat's low bits let a parent write about its child without hitting a successor.
struct Process {
  using Pid = Bits<0, 22>;
  using Ending = Bits<22, 10>;  // 0 if unknown, else `exited` plus the status or `killed` plus the signal.
  using Seat = Bits<32, 32>;
  static constexpr u32 watched = 1;  // In place of an ending: the pid is a program that the owner started.
  static constexpr u32 exited = 256;
  static constexpr u32 killed = 512;
};

/// Text that a reader may copy while it is rewritten; the reader then checks the slot's cell again. Whoever
/// acquires a word that was released by a later occupant also sees that the cell has changed.
template <std::size_t size>
class Text {
 public:
  void clear() { words_[0].store(0, std::memory_order_release); }

  void store(std::string_view text) {
    std::array<u64, size / sizeof(u64)> copy{};
    const std::size_t length = cut_into({reinterpret_cast<char*>(copy.data()), size}, text);
    for (std::size_t word = 0; word < copy.size() && word * sizeof(u64) <= length; ++word) {
      words_[word].store(copy[word], std::memory_order_release);
    }
  }

  /// Takes no memory.
  [[nodiscard]] bool starts_with(std::string_view prefix) const {
    const auto copy = copy_words();
    return std::string_view(reinterpret_cast<const char*>(copy.data()), size).starts_with(prefix);
  }

  [[nodiscard]] std::string load() const {
    const auto copy = copy_words();
    const auto* text = reinterpret_cast<const char*>(copy.data());
    return cut({text, strnlen(text, size)}, size);
  }

 private:
  [[nodiscard]] std::array<u64, size / sizeof(u64)> copy_words() const {
    std::array<u64, size / sizeof(u64)> copy{};
    std::ranges::transform(words_, copy.begin(), [](const auto& word) { return word.load(); });
    return copy;
  }

  std::array<std::atomic<u64>, size / sizeof(u64)> words_;
};

/// A process's task counter, a labelled task, a lease, a waiter or a failure record. Apart from the two pairs
/// and the doorbell, only its occupant writes it, and before the change that makes others read it.
struct Slot {
  AtomicPair cell;
  // A Cond waiter's neighbours, a permit's range, a Barrier member's arrivals, or a failure's Unix time (ns).
  AtomicPair links;
  std::atomic<u64> asleep;    // 0, or who wants a ring: see doorbell.cpp.
  std::atomic<u64> process;   // See Process.
  std::atomic<i64> since;     // Unix seconds, for display.
  std::atomic<i64> deadline;  // Monotonic nanoseconds: a lease's end, or when a locker began to wait.
  sem_t bell;
  std::atomic<i64> ttl;         // A lease's length, or a local occupant's `process_tag`.
  std::atomic<u32> counter;     // The slot that counted this failed task, or that kept this member's place.
  std::atomic<u32> name_hash;   // Of a member's label.
  std::atomic<u64> place;       // Where it waits for room, or 0,
  std::atomic<u64> next_place;  // and a hint at who came next.
  alignas(64) Text<max_label_bytes> label;
  Text<64> address;
  Text<max_reason_bytes> reason;
};

static_assert(sizeof(Identity) == 48 && sizeof(Header) == 512 && sizeof(Slot) == 640);
static_assert(offsetof(Header, word) == 64 && offsetof(Header, lock) == 192);
static_assert(offsetof(Header, sleepers) == 256 && offsetof(Header, draws) == 320);
static_assert(offsetof(Header, expected) == 384);
static_assert(offsetof(Slot, bell) == 64 && offsetof(Slot, ttl) == 96 && offsetof(Slot, label) == 128);
static_assert(std::atomic<u64>::is_always_lock_free);

constexpr std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// Where the parts of a segment lie.
struct Offsets {
  std::size_t value, backup, slots;

  explicit constexpr Offsets(const Identity& identity)
      : value(std::max<std::size_t>(sizeof(Header), identity.value_alignment)),
        backup(value + round_up(identity.value_size, 64)),
        slots(backup + round_up(identity.value_size, 64)) {}

  [[nodiscard]] constexpr std::size_t end_of(u32 slot) const { return slots + slot * sizeof(Slot); }

  /// The most slots that need no more pages than `wanted` slots do.
  [[nodiscard]] constexpr u32 fill_page(u32 wanted) const {
    return static_cast<u32>(
        std::min<std::size_t>(max_slots, (round_up(end_of(wanted), 4096) - slots) / sizeof(Slot)));
  }
};

}  // namespace convene::shm
