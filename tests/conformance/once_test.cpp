// `once`.

#include <atomic>

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {
namespace {

class Once : public Scenario {
 protected:
  bool run(const std::function<void()>& fn, const RoomOptions& room = {}) const {
    return once("job", fn, options, room);
  }
  static void must_not_run() { ADD_FAILURE() << "it ran again"; }
};

INSTANTIATE_TEST_SUITE_P(, Once, testing::ValuesIn(routes), route_name);

TEST_P(Once, ASuccessIsKeptUntilTheNameIsRemoved) {
  EXPECT_THROW(run([] { throw std::range_error("broke"); }), std::range_error);
  EXPECT_THAT(status("job", options).vacancies, ElementsAre(failure("once", "broke")));
  EXPECT_TRUE(run([] {}));
  EXPECT_FALSE(run(must_not_run));
  EXPECT_EQ(status("job", options).linger, forever);
  remove("job", options);
  EXPECT_TRUE(run([] {}));
}

TEST_P(Once, InACrowdItRunsOneAtATimeUntilItSucceedsAndNobodyReturnsBefore) {
  constexpr int failures = 5;
  std::atomic<int> inside = 0;
  std::atomic<int> runs = 0;
  std::atomic<bool> succeeded = false;
  const auto work = [&] {
    EXPECT_EQ(++inside, 1);
    EXPECT_FALSE(succeeded);
    std::this_thread::yield();
    succeeded = ++runs > failures;
    --inside;
    if (!succeeded) throw std::range_error("broke");
  };
  std::atomic<int> told = 0;
  std::atomic<int> winners = 0;
  in_parallel(12, [&](int) {
    try {
      winners += run(work) ? 1 : 0;
      EXPECT_TRUE(succeeded);
    } catch (const std::range_error&) {
      ++told;
    }
  });
  EXPECT_EQ(told, failures);
  EXPECT_EQ(winners, 1);
}

TEST_P(Once, OthersWaitForALivingRunnerAndOneOfThemFollowsADeadOne) {
  const auto runner = peer("once", "job", "");
  EXPECT_ERRC(timed_out, run(must_not_run, {.timeout = 0s}));
  std::stop_source source;
  source.request_stop();
  EXPECT_ERRC(cancelled, run(must_not_run, {.stop = source.get_token()}));
  std::atomic<int> runs = 0;
  const auto group = WaitGroup::open("job", options);
  auto first = blocked(group, [&] { return run([&] { ++runs; }); });
  auto second = std::async(std::launch::async, [&] { return run([&] { ++runs; }); });
  EXPECT_EQ(runs, 0);
  runner->process().kill();
  EXPECT_NE(first.get(), second.get());
  EXPECT_EQ(runs, 1);
}

TEST_P(Once, AnOrdinaryGroupOfThatNameDoesNotPassForASuccess) {
  const auto group = WaitGroup::create("job", 0, options);
  EXPECT_ERRC(wrong_kind, run(must_not_run));
  EXPECT_ERRC(invalid_argument, once("a/b", must_not_run, options));
}

}  // namespace
}  // namespace convene::test::conformance
