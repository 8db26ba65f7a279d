#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>

#include "shm/owner/fork.hpp"
#include "shm/owner/seat.hpp"
#include "shm/segment/segment.hpp"

namespace convene::shm {

/// The `life` of an object that has ended. Nothing follows it.
inline constexpr u64 life_ended = 3;

/// A slot number that a process keeps at hand. In a forked child it reads as none.
class KeptSlot {
 public:
  [[nodiscard]] u32 get() const { return mine(kept_.load()); }
  [[nodiscard]] u32 exchange(u32 slot) { return mine(kept_.exchange(u64{this_process()} << 32 | slot)); }

 private:
  static u32 mine(u64 kept) { return kept >> 32 == this_process() ? static_cast<u32>(kept) : 0; }
  std::atomic<u64> kept_{0};
};

/// A segment as this process uses it: with its seat, and the slots that it takes. Get one from lifetime.hpp.
class Object : public Segment {
 public:
  enum class Role {
    member,   // Keeps the object alive.
    visitor,  // Does not.
    reader,   // Does not, and cannot write.
  };

  Object(File& file, Role role) : Segment(file, role != Role::reader), role_(role) {}
  ~Object();

  [[nodiscard]] Kind kind() const { return identity().kind; }

  [[nodiscard]] bool is_removed() const { return header().life.load() == life_ended || nameless_.load(); }
  void check_not_removed() const {
    if (is_removed()) throw_removed();
  }
  /// Also notices a file that was deleted or overwritten behind our backs. One system call.
  void check_file();
  /// Like `reopen`, but throws `removed`.
  [[nodiscard]] File open_again(int flags);

  /// This process's seat, taken at the first call.
  [[nodiscard]] u64 seat() {
    if (!is_seated()) take_seat();
    return seat_;
  }
  /// Valid once `seat` has been called.
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_mine(u64 seat) const { return is_seated() && seat == seat_; }
  /// Makes `seat` this process's. Needs a ForkGuard.
  void sit(const LooseSeat& seat);

  /// An idle slot for `seat`, by default this process's. Throws `limit_reached` or `no_space`.
  [[nodiscard]] u32 take_slot(u64 seat = 0);
  /// Changes what one of this process's slots is used for. No unsettled change may name the slot.
  void set_use(u32 number, Use use, u32 count = 0) const;
  /// Frees a slot that holds nothing, unless its cell has changed since it was `seen`.
  bool free_slot(u32 number, Pair seen) const;
  void free_slot(u32 number) const { free_slot(number, slot(number).cell.load()); }

  KeptSlot counter;  // Counts this process's unlabelled tasks.
  KeptSlot spare;    // Saves the next waiter a search.

  std::atomic<i64> polled_at{0};  // When `failed` last thought of a patrol.

  std::atomic<u32> locked_by{0};  // The process that holds the Mutex through this object, if any.

  /// True once, if the Mutex was held when this process was forked.
  [[nodiscard]] bool forget_inherited_lock();

 private:
  [[nodiscard]] bool is_seated() const { return seated_.load() == this_process(); }
  void take_seat();
  [[nodiscard]] bool try_take(u32 number, u64 seat) const;
  void make_room();
  [[noreturn]] void throw_removed() const;

  Role role_;
  std::atomic<bool> nameless_{false};  // Private, since the name may be hidden from this process alone.
  std::atomic<u32> seated_{0};         // The process for which the next three are valid.
  u64 seat_ = 0;
  pid_t pid_ = 0;
  std::optional<Anchor> anchor_;
  bool lock_inherited_ = false;  // Under a ForkGuard.
};

}  // namespace convene::shm
