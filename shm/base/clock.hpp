#pragma once

#include <chrono>
#include <convene/options.hpp>
#include <ctime>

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

/// The processor time of this thread.
inline i64 cpu_time_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline timespec to_timespec(Clock::duration length) {
  return {.tv_sec = length.count() / 1'000'000'000, .tv_nsec = length.count() % 1'000'000'000};
}

}  // namespace convene::shm
