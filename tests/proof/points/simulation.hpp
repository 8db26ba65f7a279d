#pragma once

// A run must repeat instruction for instruction, and a missing ring must show without a stopwatch. So this
// program replaces the C library's clocks and sleeps: time is a counter that all processes of a trial share,
// and only one of them runs at any moment. The library under test is not changed.

#include <semaphore.h>
#include <ucontext.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace convene::proof {

using namespace std::chrono_literals;

/// Switches this process and its later children to simulated time.
void start_simulation();

/// The page that holds the clock.
std::uintptr_t clock_page();

/// In a traced process: `hook` is called whenever it would sleep on a doorbell. If that brings no ring, the
/// clock jumps to the end of the sleep.
void before_sleeping(void (*hook)());

/// From now on, a new thread of this process runs to its end inside the call that starts it. So its
/// instructions are part of the trace.
void run_threads_inline();

/// How many sleeps of traced processes have ended without a ring.
int unrung_sleeps();

/// Runs the fibers whose doorbells have rung, until none has. No tick comes to their help.
void answer_rings();

/// The same, while time passes and sleeps run out.
void pass(std::chrono::nanoseconds time);

/// What a sleep waits for: a post of a semaphore, or a change of a futex's word.
struct Bell {
  sem_t* semaphore = nullptr;
  const std::uint32_t* futex = nullptr;
  std::uint32_t seen = 0;
};

/// A blocking call of the trial's own process. It runs at once until it sleeps, and then only within
/// `answer_rings` and `pass`.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  [[nodiscard]] bool ended() const { return ended_; }

 private:
  friend struct Scheduler;

  std::function<void()> body_;
  std::unique_ptr<char[]> stack_;
  ucontext_t context_{};
  ucontext_t caller_{};
  std::optional<Bell> bell_;  // Empty unless it sleeps.
  std::int64_t until_ = 0;
  bool ended_ = false;
};

}  // namespace convene::proof
