#pragma once

#include <algorithm>

#include "shm/base/clock.hpp"

namespace convene::shm {

/// Bounds the share of a core that repeated work takes. After each run it rests `factor` times as long as the
/// run took, within `least` and `most`.
struct Throttle {
  int factor = 0;
  Clock::duration least{};
  Clock::duration most = std::chrono::hours(24);

  /// `cost` may come from shared memory, and so be any number.
  [[nodiscard]] constexpr Clock::duration rest_after(Clock::duration cost) const {
    return std::clamp(std::clamp(cost, {}, most) * factor, least, most);
  }
};

/// Measures the processor time of this thread, which leaves out the time that others ran.
class CpuTimer {
 public:
  [[nodiscard]] Clock::duration elapsed() const { return Clock::duration(cpu_time_ns() - began_); }

 private:
  i64 began_ = cpu_time_ns();
};

}  // namespace convene::shm
