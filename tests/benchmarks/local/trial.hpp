#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace convene::bench {

using Clock = std::chrono::steady_clock;

/// Nanoseconds for one operation: on the wall, and of processor time in all processes together.
struct Cost {
  double wall = 0;
  double cpu = 0;
};

/// How long a trial repeats its operation. Set it before the trial forks.
inline std::chrono::milliseconds trial_length{100};

/// Times one process's part of a trial, from `start` until its body returns.
class Stopwatch {
 public:
  /// Call it after warming up.
  void start();

  /// Starts, and repeats `operation` for the length of a trial.
  template <class Operation>
  void repeat(Operation&& operation) {
    start();
    for (std::int64_t batch = 1; Clock::now() - began_ < trial_length; batch += batch / 4 + 1) {
      for (std::int64_t done = 0; done < batch; ++done) operation();
      operations_ += batch;
    }
  }

 private:
  friend Cost run_together(int processes, const std::function<void(int, Stopwatch&)>& body);

  Clock::time_point began_;
  std::int64_t cpu_at_start_ = 0;
  std::int64_t operations_ = 0;
};

/// Runs `body(index, stopwatch)` in that many new processes at once, and divides by all their operations.
Cost run_together(int processes, const std::function<void(int, Stopwatch&)>& body);

/// The cost of repeating `operation` in one new process.
template <class Operation>
Cost run_alone(Operation operation) {
  return run_together(1, [&](int, Stopwatch& watch) {
    operation();
    watch.repeat(operation);
  });
}

/// The median of `count` times that `sample` returns.
Cost median_of(int count, const std::function<Clock::duration()>& sample);

/// Keeps a core busy for that much of this thread's own time.
void work_for(std::chrono::nanoseconds length);

enum class Surroundings { idle, busy, one_core };

/// Enters a trial in the table, at `row` and in the column of `contestant`.
void enter(const std::string& row, const std::string& contestant, std::function<Cost()> trial,
           Surroundings surroundings = Surroundings::idle);

// The parts of the table.
void enter_group_rows();
void enter_monitor_rows();
void enter_barrier_rows();
void enter_limit_rows();
void enter_queue_rows();
void enter_poller_rows();
void enter_call_rows();
void enter_c_rows();
void enter_program_rows();

}  // namespace convene::bench
