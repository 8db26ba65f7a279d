#pragma once

// Which of a Semaphore's numbers are taken, and by whom.
//
// A permit takes every number that is free in some range, so two numbers in the word describe any change. The
// change is settled into a bitmap. For a permit with several numbers it is also settled into a table that
// gives each number's holder, which tells them from those of other permits in the same range.
//
// The bitmap of the size that the semaphore was made with lies where a Shared has its value. All else lies in
// the `reason` of the first slots, which no permit or waiter uses: slot 1 has that of numbers 0 to 63.

#include <vector>

#include "shm/owner/object.hpp"

namespace convene::shm {

class PermitNumbers {
 public:
  /// A permit's lowest and highest number.
  struct Range {
    u32 first = 0;
    u32 last = 0;
  };

  explicit PermitNumbers(const Object& semaphore) : semaphore_(semaphore) {}

  /// The size of the value of a semaphore that is made with `size` numbers.
  [[nodiscard]] static u32 bitmap_bytes(i64 size);

  /// Call before a resize to `size`, and before a permit takes several of `size` numbers. Throws `no_space`.
  void reserve(i64 size) const;

  /// The range of the `count` lowest free numbers. If fewer than that are free below `size`, the cells are
  /// newer than the word that showed room, and the commit will fail whatever the result.
  [[nodiscard]] Range lowest_free(u32 count, i64 size) const;

  /// Settles the change `version`, in which the permit in slot `holder` was `taken` or given back. It may be
  /// called twice, or late.
  void settle(bool taken, Range range, u32 holder, u64 version) const;

  /// The numbers of a permit that is held and settled, in rising order.
  [[nodiscard]] std::vector<i64> list(Range range, u32 holder) const;

 private:
  struct Block;

  [[nodiscard]] Block& block(u32 index) const;
  [[nodiscard]] AtomicPair& bitmap(u32 index) const;
  [[nodiscard]] u64 held_in(u32 index, Range range, u32 holder) const;
  void note_holder(u32 index, Range range, u32 holder, u64 version) const;
  [[gnu::noinline]] void take_several(Range range, u32 holder, u64 version) const;
  [[gnu::noinline]] void give_back_several(Range range, u32 holder, u64 version) const;

  const Object& semaphore_;
};

}  // namespace convene::shm
