#pragma once

#include <atomic>
#include <cstdint>
#include <type_traits>

namespace convene::shm {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

/// `width` bits of a 64-bit word, starting at bit `shift`.
template <int shift, int width>
struct Bits {
  static constexpr u64 max = (u64{1} << width) - 1;
  static constexpr u64 get(u64 word) { return (word >> shift) & max; }
  static constexpr u32 get32(u64 word) { return static_cast<u32>(get(word)); }
  static constexpr u64 put(u64 field) { return (field & max) << shift; }
};

/// Makes an atomic at least `least`.
template <class Atomic>
void raise_to(Atomic&& word, typename std::remove_reference_t<Atomic>::value_type least) {
  for (auto seen = word.load(); seen < least && !word.compare_exchange_weak(seen, least);) {
  }
}

}  // namespace convene::shm
