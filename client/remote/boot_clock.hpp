#pragma once

#include <chrono>
#include <ctime>

namespace convene::remote {

/// Runs on while this host is suspended, which the steady clock does not. It times whatever a daemon times
/// too.
struct BootClock {
  using duration = std::chrono::nanoseconds;
  using time_point = std::chrono::time_point<BootClock>;

  static time_point now() noexcept {
    timespec time{};
    clock_gettime(CLOCK_BOOTTIME, &time);
    return time_point(std::chrono::seconds(time.tv_sec) + duration(time.tv_nsec));
  }
};

using BootTime = BootClock::time_point;

}  // namespace convene::remote
