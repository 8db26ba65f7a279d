#pragma once

#include <cstdint>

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

}  // namespace convene::shm
