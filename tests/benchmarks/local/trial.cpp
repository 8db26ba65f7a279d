#include "tests/benchmarks/local/trial.hpp"

#include <ctime>
#include <stdexcept>
#include <vector>

#include "tests/benchmarks/measure.hpp"
#include "tests/support/process.hpp"

namespace convene::bench {
namespace {

std::int64_t cpu_ns() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void step(std::int64_t count) {
  for (std::uint64_t value = 1; count > 0; --count) {
    value = value * 6364136223846793005U + 1;
    asm volatile("" : "+r"(value));
  }
}

// Measured before any trial forks.
const double steps_per_ns = [] {
  constexpr std::int64_t steps = 10'000'000;
  const std::int64_t before = cpu_ns();
  step(steps);
  return steps / static_cast<double>(cpu_ns() - before);
}();

}  // namespace

void work_for(std::chrono::nanoseconds length) {
  step(static_cast<std::int64_t>(static_cast<double>(length.count()) * steps_per_ns));
}

void Stopwatch::start() {
  cpu_at_start_ = cpu_ns();
  began_ = Clock::now();
}

Cost run_together(int processes, const std::function<void(int, Stopwatch&)>& body) {
  struct Sums {
    std::atomic<std::int64_t> operations, cpu, began, ended;
  };
  const test::Scratch<Sums> sums;
  const test::Handshake ready, go, finished, leave;
  std::vector<test::Child> children;
  children.reserve(static_cast<std::size_t>(processes));
  for (int index = 0; index < processes; ++index) {
    children.emplace_back([&] {
      ready.post();
      go.wait();
      Stopwatch watch;
      body(index, watch);
      const std::int64_t ended = Clock::now().time_since_epoch().count();
      sums->cpu += cpu_ns() - watch.cpu_at_start_;
      // The wall time runs from the first start to the last end of those who count operations.
      if (watch.operations_ > 0) {
        sums->operations += watch.operations_;
        const std::int64_t began = watch.began_.time_since_epoch().count();
        for (auto seen = sums->began.load();
             (seen == 0 || began < seen) && !sums->began.compare_exchange_weak(seen, began);) {
        }
        for (auto seen = sums->ended.load();
             ended > seen && !sums->ended.compare_exchange_weak(seen, ended);) {
        }
      }
      finished.post();
      leave.wait();
    });
  }
  ready.wait(processes);
  go.post(processes);
  finished.wait(processes);
  leave.post(processes);
  for (test::Child& child : children) {
    if (child.wait() != 0) throw std::runtime_error("a process of the trial failed");
  }
  const auto operations = static_cast<double>(sums->operations);
  return {static_cast<double>(sums->ended - sums->began) / operations,
          static_cast<double>(sums->cpu) / operations};
}

Cost median_of(int count, const std::function<Clock::duration()>& sample) {
  std::vector<double> times(static_cast<std::size_t>(count));
  for (double& time : times) time = static_cast<double>(sample().count());
  return {.wall = median(times)};
}

}  // namespace convene::bench
