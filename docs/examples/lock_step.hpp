#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace lock_step {

inline constexpr std::size_t ranks = 4;
inline constexpr std::uint64_t steps = 5000;

/// A step reads one row and writes the other. So a replacement can do a step again, however far its
/// predecessor had come.
struct Values {
  std::array<std::array<std::uint64_t, ranks>, 2> rows;

  void compute(std::uint64_t step, std::size_t rank) {
    std::uint64_t value = step + rank;
    for (const std::uint64_t other : rows.at(step % 2)) value = value * 1'000'003 + other;
    rows.at((step + 1) % 2).at(rank) = value;
  }

  [[nodiscard]] std::uint64_t result() const { return rows.at(steps % 2).front(); }
};

}  // namespace lock_step
