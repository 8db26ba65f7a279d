#include "shm/kinds/permit_numbers.hpp"

#include <bit>

namespace convene::shm {
namespace {

constexpr u32 numbers_per_block = 64;

// The value of one cell of the table of holders. An entry counts only within its holder's range.
using HolderEntries = std::array<std::uint16_t, 4>;
constexpr u32 entries_per_cell = std::tuple_size_v<HolderEntries>;

u32 blocks_for(i64 size) { return static_cast<u32>((size + numbers_per_block - 1) / numbers_per_block); }

// The numbers of block `index` that lie in `range`, as bits.
u64 bits_in(u32 index, PermitNumbers::Range range) {
  const u32 base = index * numbers_per_block;
  const u32 below = std::max(range.first, base) - base;
  const u32 above = numbers_per_block - 1 - std::min(range.last - base, numbers_per_block - 1);
  return ~u64{0} << below & ~u64{0} >> above;
}

u32 lowest_bit(u64 bits) { return static_cast<u32>(std::countr_zero(bits)); }

}  // namespace

// What lies in one slot's `reason`.
struct PermitNumbers::Block {
  Pair unused;  // Whoever takes the slot clears the start of its reason.
  AtomicPair bitmap;
  std::array<AtomicPair, numbers_per_block / entries_per_cell> holders;
};

u32 PermitNumbers::bitmap_bytes(i64 size) { return blocks_for(size) * u32{sizeof(AtomicPair)}; }

void PermitNumbers::reserve(i64 size) const {
  if (!semaphore_.grow(blocks_for(size))) semaphore_.throw_no_slot(Errc::no_space);
}

PermitNumbers::Block& PermitNumbers::block(u32 index) const {
  static_assert(sizeof(Block) <= sizeof(Slot::reason) && offsetof(Slot, reason) % alignof(Block) == 0);
  void* const lent = &semaphore_.slot(index + 1).reason;
  return *static_cast<Block*>(lent);
}

AtomicPair& PermitNumbers::bitmap(u32 index) const {
  if (index >= semaphore_.identity().value_size / sizeof(AtomicPair)) return block(index).bitmap;
  return reinterpret_cast<AtomicPair*>(semaphore_.value())[index];
}

PermitNumbers::Range PermitNumbers::lowest_free(u32 count, i64 size) const {
  Range range;
  for (u32 index = 0, found = 0; index < blocks_for(size); ++index) {
    for (u64 free = ~bitmap(index).value(); free != 0; free &= free - 1) {
      range.last = index * numbers_per_block + lowest_bit(free);
      if (found == 0) range.first = range.last;
      if (++found == count) return range;
    }
  }
  return range;
}

// A block's bitmap is settled last. So while its stamp is old, it still shows what the change found free.
void PermitNumbers::note_holder(u32 index, Range range, u32 holder, u64 version) const {
  const Pair taken = bitmap(index).load();
  if (taken.stamp >= version) return;
  const u64 gained = bits_in(index, range) & ~taken.value;
  const auto own = static_cast<std::uint16_t>(holder);
  u32 first_bit = 0;
  for (AtomicPair& cell : block(index).holders) {
    cell.advance(version, [&](u64 value) {
      auto entries = std::bit_cast<HolderEntries>(value);
      for (u32 bit = first_bit; std::uint16_t & entry : entries) {
        if (entry == own) entry = 0;  // From an earlier permit in the same slot.
        if ((gained >> bit++ & 1) != 0) entry = own;
      }
      return std::bit_cast<u64>(entries);
    });
    first_bit += entries_per_cell;
  }
}

void PermitNumbers::take_several(Range range, u32 holder, u64 version) const {
  for (u32 index = range.first / numbers_per_block; index <= range.last / numbers_per_block; ++index) {
    note_holder(index, range, holder, version);
    bitmap(index).advance(version, [&](u64 taken) { return taken | bits_in(index, range); });
  }
}

u64 PermitNumbers::held_in(u32 index, Range range, u32 holder) const {
  u64 held = 0;
  for (u32 bit = 0; const AtomicPair& cell : block(index).holders) {
    for (const u32 entry : std::bit_cast<HolderEntries>(cell.value())) held |= u64{entry == holder} << bit++;
  }
  return held & bits_in(index, range);
}

void PermitNumbers::give_back_several(Range range, u32 holder, u64 version) const {
  for (u32 index = range.first / numbers_per_block; index <= range.last / numbers_per_block; ++index) {
    bitmap(index).advance(version, [&](u64 taken) { return taken & ~held_in(index, range, holder); });
  }
}

void PermitNumbers::settle(bool taken, Range range, u32 holder, u64 version) const {
  if (range.first != range.last)
    return taken ? take_several(range, holder, version) : give_back_several(range, holder, version);
  const u64 bit = u64{1} << range.first % numbers_per_block;
  bitmap(range.first / numbers_per_block).advance(version, [&](u64 bits) {
    return taken ? bits | bit : bits & ~bit;
  });
}

std::vector<i64> PermitNumbers::list(Range range, u32 holder) const {
  if (range.first == range.last) return {range.first};
  std::vector<i64> numbers;
  for (u32 index = range.first / numbers_per_block; index <= range.last / numbers_per_block; ++index) {
    for (u64 held = held_in(index, range, holder); held != 0; held &= held - 1)
      numbers.push_back(index * numbers_per_block + lowest_bit(held));
  }
  return numbers;
}

}  // namespace convene::shm
