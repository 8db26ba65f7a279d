#pragma once

#include <chrono>
#include <convene/options.hpp>

#include "shm/base/bits.hpp"

namespace convene::shm {

using detail::Clock;
using detail::Deadline;
using detail::never;

/// The monotonic clock as segments store it.
inline i64 now_ns() { return Clock::now().time_since_epoch().count(); }

/// `start` plus `length`, or `never` where that does not fit.
inline Deadline saturating_sum(i64 start, i64 length) {
  i64 sum = 0;
  return __builtin_add_overflow(start, length, &sum) ? never : Deadline(Clock::duration(sum));
}

}  // namespace convene::shm
