#pragma once

// Real processes make random calls at full speed while timers kill and stop them. After each round the
// objects must agree with the workers' ledgers. $CONVENE_STORM_KILLS and $CONVENE_STORM_SEED change the run.

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <random>

#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {

/// When a worker is to be stopped and killed, in nanoseconds after `arm`. 0 is never.
struct Timers {
  std::uint64_t stop = 0;
  std::uint64_t kill = 0;

  /// A timer's signal lands on whatever instruction the process has reached.
  void arm() const;
};

class Storm : public testing::Test {
 protected:
  Storm();

  /// Plays rounds until there have been enough kills, or a check has failed.
  void repeat(const std::function<void()>& round) const;

  [[nodiscard]] bool one_in(unsigned odds) { return random_() % odds == 0; }
  [[nodiscard]] Timers draw_timers(bool doomed);

  /// Continues it now and then if it has stopped, and counts it if it was killed.
  [[nodiscard]] bool has_ended(test::Child& worker);

  /// Runs `total` workers, `at_once` at a time, and continues those that stop. Calls `after_an_end` when some
  /// have ended.
  void run_crew(std::size_t total, std::size_t at_once, const std::function<test::Child(std::size_t)>& launch,
                const std::function<void()>& after_an_end);

  test::TempDir directory_;
  std::mt19937_64 random_;
  std::uint64_t kills_ = 0;
  std::uint64_t stops_ = 0;
};

}  // namespace convene::proof
