#pragma once

// What a group's counts may be, wherever the group is kept.

#include <string>
#include <string_view>

#include "shm/layout.hpp"
#include "shm/text.hpp"

namespace convene::shm {

inline constexpr i64 max_count = 0x7fff'ffff;
inline constexpr i64 max_running = Cell::Count::max;

/// Throws unless those amounts, which may be negative, can be added to a group's two counts.
inline void check_counts(std::string_view name, i64 unclaimed, i64 running, i64 more_unclaimed,
                         i64 more_running) {
  if (more_unclaimed < -unclaimed) {
    if (more_running > 0) {
      fail(Errc::nothing_to_claim, name,
           "no added unit is left to claim; add one first, or use go or start, which need none");
    }
    fail(Errc::negative_count, name,
         "that takes away more than the " + std::to_string(unclaimed) +
             " added units that are left; call done once for each unit added");
  }
  if (more_unclaimed > max_count - unclaimed - running - more_running) {
    fail(Errc::limit_reached, name, "the count would pass the limit of 2147483647; add less");
  }
  if (running + more_running > max_running) {
    fail(Errc::limit_reached, name, "the limit of 1048575 running tasks is reached; let some end first");
  }
}

}  // namespace convene::shm
