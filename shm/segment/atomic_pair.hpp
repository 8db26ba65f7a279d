#pragma once

#include <atomic>

#include "shm/base/bits.hpp"

#if __has_include(<sanitizer/tsan_interface.h>)
#include <sanitizer/tsan_interface.h>
#endif
#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(bugprone-reserved-identifier): GCC 12 lacks it.
#endif

namespace convene::shm {

struct Pair {
  u64 value = 0;
  u64 stamp = 0;

  bool operator==(const Pair&) const = default;
};

/// Sixteen bytes that change as one, sequentially consistent. The stamp never goes down.
/// Not std::atomic, since libatomic may use a lock that is private to the process.
class alignas(16) AtomicPair {
 public:
  /// Writes nothing, so it works on a read-only mapping. A stamp that stood both before and after the value
  /// was read belongs to that value.
  [[nodiscard]] Pair load() const {
    for (;;) {
      const u64 stamp = stamp_.load();
      const u64 value = value_.load();
      if (stamp_.load() == stamp) return {value, stamp};
    }
  }

  [[nodiscard]] u64 value() const { return value_.load(); }
  [[nodiscard]] u64 stamp() const { return stamp_.load(); }

  bool replace(Pair expected, Pair desired) {
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
    __tsan_release(&value_);  // ThreadSanitizer does not see into assembly.
    __tsan_release(&stamp_);
#endif
#if defined(__x86_64__)
    bool replaced = false;
    asm volatile("lock cmpxchg16b %1"
                 : "=@ccz"(replaced), "+m"(*this), "+a"(expected.value), "+d"(expected.stamp)
                 : "b"(desired.value), "c"(desired.stamp)
                 : "memory");
    return replaced;
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
    const auto wide = [](Pair pair) { return static_cast<__uint128_t>(pair.stamp) << 64 | pair.value; };
    return __sync_bool_compare_and_swap(reinterpret_cast<__uint128_t*>(this), wide(expected), wide(desired));
#else
#error "convene needs x86-64 or little-endian arm64"
#endif
  }

  /// The cheaper half-width form, for changes that are right under any stamp.
  bool replace_value(u64 expected, u64 desired) { return value_.compare_exchange_strong(expected, desired); }

  /// Applies `update` to the value once for this `stamp`, however many callers try, and however late.
  template <class Update>
  void advance(u64 stamp, Update update) {
    for (Pair seen = load(); seen.stamp < stamp; seen = load()) {
      if (replace(seen, {update(seen.value), stamp})) return;
    }
  }

  void advance_to(Pair pair) {
    advance(pair.stamp, [&](u64) { return pair.value; });
  }

 private:
  std::atomic<u64> value_{0};
  std::atomic<u64> stamp_{0};
};

/// Tells the processor that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#else
  asm volatile("isb");
#endif
}

}  // namespace convene::shm
