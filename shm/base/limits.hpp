#pragma once

// Limits and defaults that hold wherever an object is kept.

#include <bit>
#include <chrono>
#include <string>
#include <string_view>

#include "shm/base/bits.hpp"
#include "shm/base/kinds.hpp"
#include "shm/base/text.hpp"

namespace convene::shm {

inline constexpr i64 max_count = 0x7fff'ffff;
inline constexpr i64 max_running = 0xf'ffff;

/// How many members may be expected at once.
inline constexpr i64 max_members = max_size;

[[noreturn]] inline void throw_too_many_members(std::string_view name) {
  throw_error(Errc::limit_reached, name,
              "the limit of 16384 expected members would be passed; expect fewer at once");
}

inline void check_value_layout(std::string_view name, std::size_t size, std::size_t alignment) {
  if (size == 0 || size > max_shared_bytes) {
    throw_error(size == 0 ? Errc::invalid_argument : Errc::limit_reached, name,
                "a value cannot have " + std::to_string(size) + " bytes; give 1 to 1048576");
  }
  if (!std::has_single_bit(alignment) || alignment > max_shared_alignment) {
    throw_error(
        Errc::invalid_argument, name,
        "a value cannot be aligned to " + std::to_string(alignment) + "; give a power of two up to 4096");
  }
}

/// How long a wait with a failure on record goes on for unclaimed units while no task runs.
inline constexpr std::chrono::seconds unclaimed_grace{2};

/// The default for groups that `open_or_create`, the command line or gRPC make.
inline constexpr std::chrono::hours default_linger{24};

/// Throws unless those amounts, which may be negative, can be added to a group's two counts.
inline void check_counts(std::string_view name, i64 unclaimed, i64 running, i64 more_unclaimed,
                         i64 more_running) {
  if (more_unclaimed < -unclaimed) {
    if (more_running > 0) throw_nothing_to_claim(name, Kind::wait_group, {}, {});
    throw_error(
        Errc::negative_count, name,
        "that takes away more than the " + std::to_string(unclaimed) +
            " added units that are left; call done once for each unit added, and take a member by its label");
  }
  if (more_unclaimed > max_count - unclaimed - running - more_running) {
    throw_error(Errc::limit_reached, name, "the count would pass the limit of 2147483647; add less");
  }
  if (running + more_running > max_running) {
    throw_error(Errc::limit_reached, name,
                "the limit of 1048575 running tasks is reached; let some end first");
  }
}

}  // namespace convene::shm
