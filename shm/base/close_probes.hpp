#pragma once

#include <array>
#include <optional>

#include "shm/base/clock.hpp"

namespace convene::shm {

/// When to look for the dead after a process has closed an object's file. The kernel sends the close event
/// before it drops the file's locks, so a probe may come too early, and is repeated after growing pauses.
struct CloseProbes {
  static constexpr std::array<std::chrono::microseconds::rep, 6> pauses_us{100,    500,    2'000,
                                                                           10'000, 50'000, 1'000'000};

  /// The pause before the next probe. Unset once the caller's own look, every `tick`, will do as well.
  std::optional<Clock::duration> next_pause(Clock::duration tick) {
    if (made == pauses_us.size() || std::chrono::microseconds(pauses_us.at(made)) >= tick)
      return std::nullopt;
    return std::chrono::microseconds(pauses_us.at(made++));
  }

  std::size_t made = pauses_us.size();  ///< Since the last close. Set it to 0 at each.
};

}  // namespace convene::shm
