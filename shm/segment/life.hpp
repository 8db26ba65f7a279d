#pragma once

// The header's `life`: whether an object is in use, lingers or has ended.

#include "shm/segment/segment.hpp"

namespace convene::shm {

struct Life {
  using Phase = Bits<0, 2>;
  using Detail = Bits<2, 62>;
  static constexpr u64 in_use = 1;     // The detail is a number that is never reused.
  static constexpr u64 lingering = 2;  // The detail is since when, in monotonic nanoseconds.
};

/// Gives `life` a new value, so that whoever is deciding on expiry cannot end the object. False if it has
/// ended.
[[nodiscard]] inline bool try_mark_in_use(const Segment& segment) {
  Header& header = segment.header();
  const u64 mark = Life::in_use | Life::Detail::put(++header.draws);
  for (u64 life = header.life; life != life_ended;) {
    if (header.life.compare_exchange_weak(life, mark)) return true;
  }
  return false;
}

}  // namespace convene::shm
