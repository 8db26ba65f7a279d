#pragma once

#include <limits>

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {

/// Scenarios about one WaitGroup, named "group".
class Groups : public Scenario {
 protected:
  static constexpr std::int64_t max_count = std::numeric_limits<std::int32_t>::max();

  [[nodiscard]] WaitGroup create(std::int64_t count = 0) const {
    return WaitGroup::create("group", count, options);
  }

  [[nodiscard]] WaitGroup open(std::chrono::nanoseconds appear_timeout = {}) const {
    Options waiting = options;
    waiting.appear_timeout = appear_timeout;
    return WaitGroup::open("group", waiting);
  }

  static std::future<bool> blocked_on(const WaitGroup& group, const WaitOptions& how = {}) {
    return blocked(group, [&group, how] { return group.wait_for(patience, how); });
  }

  static std::vector<Failure> reported_by(const WaitGroup& group, const WaitOptions& how = {}) {
    return failures_of([&] { EXPECT_TRUE(group.wait_for(patience, how)); });
  }
};

}  // namespace convene::test::conformance
