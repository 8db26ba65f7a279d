#pragma once

#include <atomic>

#include "shm/base/cancellation.hpp"
#include "shm/base/clock.hpp"

namespace convene::shm {

[[gnu::visibility("hidden")]] extern std::atomic<u32> fork_generation;

/// Never 0, and different in a forked child: state tagged with another number was inherited.
/// Relaxed, since it changes only while the child has one thread.
inline u32 this_process() { return fork_generation.load(std::memory_order_relaxed); }

/// Rises at each fork, in both parent and child. Needs a ForkGuard.
[[nodiscard]] u64 forks_so_far();

/// Keeps other threads from forking, and from holding a ForkGuard. Held while a locked descriptor is open,
/// since a child that inherited it would keep the lock alive, and around all of the library's global state.
/// Also puts off a cancellation. May be nested. Never fork while holding one: other fork handlers may wait
/// for a thread that waits for it.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

 private:
  NoCancellation no_cancellation_;
};

/// Lets a locked descriptor stay open without a ForkGuard: children that other threads fork close it at once.
/// Make and destroy it under a ForkGuard.
class ForOwnChildOnly {
 public:
  explicit ForOwnChildOnly(int descriptor);
  ~ForOwnChildOnly();
  ForOwnChildOnly(const ForOwnChildOnly&) = delete;
  ForOwnChildOnly& operator=(const ForOwnChildOnly&) = delete;
};

}  // namespace convene::shm
