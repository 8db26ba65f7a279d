#pragma once

// What every WaitGroup does, local or remote. Uses threads and never forks. Instantiate it with
//
//   struct Backend {                      // One is made for each test, and starts with no groups.
//     static constexpr bool local = ...;  // Whether holders and failures carry this process's pid.
//     Group create(std::string_view name, std::int64_t count);
//     Group open_or_create(std::string_view name, std::int64_t count);
//     Group open(std::string_view name, std::chrono::nanoseconds appear_timeout);
//     void remove(std::string_view name);
//   };
//   INSTANTIATE_TYPED_TEST_SUITE_P(Prefix, AnyWaitGroup, Backend);  // In namespace convene::test.

#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <convene/convene.hpp>
#include <future>
#include <limits>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/expect.hpp"
#include "tests/support/sync.hpp"

namespace convene::test {

using namespace std::chrono_literals;

template <class Backend>
class AnyWaitGroup : public testing::Test {
 protected:
  static constexpr std::int64_t max_count = std::numeric_limits<std::int32_t>::max();
  static pid_t pid() { return Backend::local ? ::getpid() : 0; }

  Backend& backend() { return backend_; }
  auto create(std::int64_t count = 0) { return backend_.create("group", count); }
  auto open() { return backend_.open("group", 0s); }

  /// Returns once the new waiter is blocked.
  static std::future<bool> blocked_on(const auto& group, const WaitOptions& how = {}) {
    const std::int64_t before = group.status().waiters;
    auto released = std::async(std::launch::async, [&group, how] { return group.wait_for(patience, how); });
    EXPECT_TRUE(eventually([&] { return group.status().waiters > before; }));
    return released;
  }

  static std::vector<Failure> reported_by(const auto& group, const WaitOptions& how = {}) {
    return failures_of([&] { group.wait_for(patience, how); });
  }

  static auto failure(const std::string& label, const std::string& reason) {
    return testing::FieldsAre(pid(), label, testing::HasSubstr(reason), false, testing::_);
  }

 private:
  Backend backend_;
};

TYPED_TEST_SUITE_P(AnyWaitGroup);

TYPED_TEST_P(AnyWaitGroup, OnlyCreatingMakesAGroupAndOnlyOnce) {
  EXPECT_TRUE(throws(Errc::not_found, [&] { this->open(); }, {"group"}));
  const auto group = this->create(3);
  EXPECT_EQ(group.name(), "group");
  EXPECT_TRUE(throws(Errc::already_exists, [&] { this->create(9); }, {"group"}));
  EXPECT_EQ(this->open().status().count, 3);
  EXPECT_EQ(this->backend().open_or_create("group", 9).status().count, 3);
  EXPECT_EQ(this->backend().open_or_create("other", 9).status().count, 9);
}

TYPED_TEST_P(AnyWaitGroup, CreateWithoutANamePicksAUniqueOne) {
  const auto first = this->backend().create("", 1);
  const auto second = this->backend().create("", 2);
  EXPECT_NE(first.name(), second.name());
  EXPECT_EQ(this->backend().open(second.name(), 0s).status().count, 2);
}

TYPED_TEST_P(AnyWaitGroup, OpenWaitsForTheNameAndFindsTheFirstCount) {
  EXPECT_ERRC(not_found, this->backend().open("group", 20ms));
  auto seen =
      std::async(std::launch::async, [&] { return this->backend().open("group", patience).status(); });
  EXPECT_EQ(seen.wait_for(20ms), std::future_status::timeout);
  const auto group = this->create(5);
  EXPECT_EQ(seen.get().count, 5);
}

TYPED_TEST_P(AnyWaitGroup, BadNamesAndFirstCountsAreRefused) {
  for (const std::string& name : std::vector<std::string>{"a/b", "..", ".a", "a\nb", std::string(201, 'x')}) {
    EXPECT_ERRC(invalid_argument, this->backend().create(name, 0)) << name;
    EXPECT_ERRC(invalid_argument, this->backend().open(name, 0s)) << name;
  }
  EXPECT_THROW(this->create(-1), Error);
  EXPECT_ERRC(limit_reached, this->create(this->max_count + 1));
  EXPECT_ERRC(not_found, this->open());
}

TYPED_TEST_P(AnyWaitGroup, TakingAwayMoreThanWasAddedChangesNothing) {
  const auto group = this->create(2);
  auto task = group.start();  // Its unit is not one that `done` may take.
  EXPECT_TRUE(throws(Errc::negative_count, [&] { group.add(-3); }, {"group"}));
  EXPECT_ERRC(negative_count, group.add(std::numeric_limits<std::int64_t>::min()));
  group.add(0);
  group.add(-2);
  EXPECT_ERRC(negative_count, group.done());
  EXPECT_EQ(group.status().count, 1);
  task.done();
  EXPECT_TRUE(group.wait_for(patience));
}

TYPED_TEST_P(AnyWaitGroup, PassingTheLargestCountChangesNothing) {
  const auto group = this->create(this->max_count - 1);
  EXPECT_ERRC(limit_reached, group.add(2));
  EXPECT_ERRC(limit_reached, group.add(std::numeric_limits<std::int64_t>::max()));
  auto task = group.start();
  EXPECT_ERRC(limit_reached, group.add(1));
  EXPECT_ERRC(limit_reached, group.start());
  group.claim().done();
  EXPECT_EQ(group.status().count, this->max_count - 1);
  task.done();
}

TYPED_TEST_P(AnyWaitGroup, TheLastDoneReleasesEveryWaiter) {
  const auto group = this->create(2);
  auto first = this->blocked_on(group);
  auto second = this->blocked_on(group);
  this->open().done();
  EXPECT_EQ(first.wait_for(20ms), std::future_status::timeout);
  this->open().done();
  EXPECT_TRUE(first.get());
  EXPECT_TRUE(second.get());
  group.wait();
}

TYPED_TEST_P(AnyWaitGroup, ABlockedWaiterIsReleasedThoughTheGroupIsReusedAtOnce) {
  const auto group = this->create(1);
  for (int round = 0; round < 10; ++round) {
    auto released = this->blocked_on(group);
    group.done();
    group.add(1);
    ASSERT_TRUE(released.get());
  }
  EXPECT_FALSE(group.wait_for(1ms));
}

TYPED_TEST_P(AnyWaitGroup, ATimeoutIsFalseNeverEarlyAndLeavesNoWaiter) {
  const auto group = this->create(1);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(group.wait_for(30ms));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
  EXPECT_FALSE(group.wait_for(0s));
  EXPECT_FALSE(group.wait_for(-1h));
  EXPECT_FALSE(group.wait_until(std::chrono::system_clock::now() + 5ms));
  EXPECT_FALSE(group.wait_until(std::chrono::steady_clock::time_point::min()));
  EXPECT_TRUE(eventually([&] { return group.status().waiters == 0; }));
  group.done();
  EXPECT_TRUE(group.wait_for(0s));
  EXPECT_TRUE(group.wait_for(std::chrono::hours::max()));
}

TYPED_TEST_P(AnyWaitGroup, AStopRequestCancelsOnlyItsOwnWait) {
  const auto group = this->create(1);
  std::stop_source source;
  auto cancelled = this->blocked_on(group, {.stop = source.get_token()});
  auto other = this->blocked_on(group);
  source.request_stop();
  EXPECT_ERRC(cancelled, cancelled.get());
  EXPECT_ERRC(cancelled, group.wait({.stop = source.get_token()}));
  group.done();
  EXPECT_TRUE(other.get());
}

TYPED_TEST_P(AnyWaitGroup, ClaimTakesOverAnAddedUnitAndStatusShowsWhoHoldsIt) {
  const auto group = this->create(2);
  auto task = group.claim("first");
  const Status status = group.status();
  EXPECT_EQ(status.name, "group");
  EXPECT_EQ(status.count, 2);
  EXPECT_EQ(status.unclaimed, 1);
  using testing::_;
  EXPECT_THAT(status.holders, testing::ElementsAre(testing::FieldsAre(this->pid(), "first", 1, _, _)));
  group.done();
  EXPECT_TRUE(throws(Errc::nothing_to_claim, [&] { group.claim().done(); }, {"group"}));
  EXPECT_FALSE(group.wait_for(0s));
  task.done();
  EXPECT_TRUE(group.wait_for(patience));
  EXPECT_TRUE(group.status().holders.empty());
}

TYPED_TEST_P(AnyWaitGroup, ATaskEndsOnceAndMayOutliveItsHandle) {
  const auto group = this->create(1);
  {
    auto task = this->open().start("moved");
    auto moved = std::move(task);
    std::thread([&] { moved.done(); }).join();
    moved.done();
    moved.fail("too late");
  }
  EXPECT_EQ(group.status().count, 1);
  EXPECT_FALSE(group.failed());
}

TYPED_TEST_P(AnyWaitGroup, ATaskThatIsDestroyedOrOverwrittenHasFailed) {
  const auto group = this->create();
  {
    auto task = group.start("overwritten");
    task = group.start("destroyed");
  }
  EXPECT_THAT(this->reported_by(group),
              testing::ElementsAre(this->failure("overwritten", ""), this->failure("destroyed", "")));
}

TYPED_TEST_P(AnyWaitGroup, GoSucceedsByReturningAndFailsByThrowing) {
  const auto group = this->create();
  std::atomic<int> ran = 0;
  for (int i = 0; i < 8; ++i) group.go([&ran] { ++ran; });
  ASSERT_TRUE(group.wait_for(patience));
  EXPECT_EQ(ran, 8);
  group.go([] { throw std::runtime_error("disk on fire"); }, "standard");
  group.go([] { throw 7; }, "other");  // NOLINT(hicpp-exception-baseclass)
  EXPECT_THAT(
      this->reported_by(group),
      testing::UnorderedElementsAre(this->failure("standard", "disk on fire"), this->failure("other", "")));
}

TYPED_TEST_P(AnyWaitGroup, AFailureIsThrownOnceNoTaskRunsEvenWithUnclaimedUnits) {
  const auto group = this->create(5);
  auto slow = group.claim("slow");
  auto waiter = this->blocked_on(group);
  group.claim("bad").fail("no input");
  EXPECT_TRUE(group.failed());
  EXPECT_FALSE(group.wait_for(20ms));
  slow.done();
  EXPECT_TRUE(throws(Errc::task_failed, [&] { waiter.get(); }, {"group", "bad", "no input"}));
  EXPECT_EQ(group.status().unclaimed, 3);
}

TYPED_TEST_P(AnyWaitGroup, FailFastThrowsWhileOtherTasksRun) {
  const auto group = this->create();
  auto slow = group.start("slow");
  auto waiter = this->blocked_on(group, {.fail_fast = true});
  group.start("bad").fail("why");
  EXPECT_ERRC(task_failed, waiter.get());
  EXPECT_THAT(this->reported_by(group, {.fail_fast = true}),
              testing::ElementsAre(this->failure("bad", "why")));
  slow.done();
}

TYPED_TEST_P(AnyWaitGroup, FailuresStayUntilClearedWhichReturnsExactlyThose) {
  const auto group = this->create();
  EXPECT_TRUE(group.clear_failures().empty());
  group.start("a").fail("one");
  group.add(1);
  group.done();
  group.start("b").fail("two");
  const auto both = testing::ElementsAre(this->failure("a", "one"), this->failure("b", "two"));
  EXPECT_THAT(this->reported_by(group), both);
  EXPECT_THAT(group.status().failures, both);
  EXPECT_THAT(group.clear_failures(), both);
  EXPECT_FALSE(group.failed());
  EXPECT_TRUE(group.wait_for(patience));
  group.start("c").fail("three");
  EXPECT_THAT(group.clear_failures(), testing::ElementsAre(this->failure("c", "three")));
}

TYPED_TEST_P(AnyWaitGroup, AWaitReportsAFailureThatWasClearedDuringIt) {
  const auto group = this->create();
  auto slow = group.start();
  auto waiter = this->blocked_on(group);
  group.start("bad").fail("why");
  EXPECT_EQ(group.clear_failures().size(), 1U);
  slow.done();
  EXPECT_THAT(failures_of([&] { waiter.get(); }), testing::ElementsAre(this->failure("bad", "why")));
  EXPECT_TRUE(group.wait_for(patience));
}

TYPED_TEST_P(AnyWaitGroup, SixtyFourFailuresAreKeptInFullAndTheRestCounted) {
  const auto group = this->create();
  for (int i = 0; i < 70; ++i) group.start(std::to_string(i)).fail("why");
  EXPECT_EQ(group.status().failure_count, 70);
  EXPECT_THAT([&] { group.wait(); },
              testing::Throws<TaskFailed>(testing::Property(&TaskFailed::failure_count, 70)));
  const std::vector<Failure> kept = this->reported_by(group);
  ASSERT_EQ(kept.size(), 64U);
  EXPECT_EQ(kept.front().label, "0");
  EXPECT_EQ(kept.back().label, "63");
  EXPECT_EQ(group.clear_failures(), kept);
  group.start("next").fail("why");
  EXPECT_THAT(this->reported_by(group), testing::ElementsAre(this->failure("next", "why")));
}

TYPED_TEST_P(AnyWaitGroup, LabelsAndReasonsAreCutAtACharacterAndStayText) {
  const auto group = this->create();
  std::string euros;
  for (int i = 0; i < 500; ++i) euros += "€";
  group.start(euros).fail(euros);
  const std::vector<Failure> cut = group.clear_failures();
  ASSERT_EQ(cut.size(), 1U);
  EXPECT_EQ(cut[0].label, euros.substr(0, max_label_bytes / 3 * 3));
  EXPECT_EQ(cut[0].reason, euros.substr(0, max_reason_bytes / 3 * 3));
  group.start("\x1b[2J\xff").fail("two\nlines");
  EXPECT_THAT([&] { group.wait(); },
              testing::ThrowsMessage<TaskFailed>(testing::Not(testing::ContainsRegex("[\x1b\n]"))));
}

TYPED_TEST_P(AnyWaitGroup, RemoveEndsBlockedWaitersAndFreesTheName) {
  EXPECT_ERRC(not_found, this->backend().remove("group"));
  const auto group = this->create(1);
  auto waiter = this->blocked_on(group);
  this->backend().remove("group");
  EXPECT_TRUE(throws(Errc::removed, [&] { waiter.get(); }, {"group"}));
  EXPECT_ERRC(not_found, this->open());
  EXPECT_EQ(this->create(4).status().count, 4);
}

REGISTER_TYPED_TEST_SUITE_P(
    AnyWaitGroup, OnlyCreatingMakesAGroupAndOnlyOnce, CreateWithoutANamePicksAUniqueOne,
    OpenWaitsForTheNameAndFindsTheFirstCount, BadNamesAndFirstCountsAreRefused,
    TakingAwayMoreThanWasAddedChangesNothing, PassingTheLargestCountChangesNothing,
    TheLastDoneReleasesEveryWaiter, ABlockedWaiterIsReleasedThoughTheGroupIsReusedAtOnce,
    ATimeoutIsFalseNeverEarlyAndLeavesNoWaiter, AStopRequestCancelsOnlyItsOwnWait,
    ClaimTakesOverAnAddedUnitAndStatusShowsWhoHoldsIt, ATaskEndsOnceAndMayOutliveItsHandle,
    ATaskThatIsDestroyedOrOverwrittenHasFailed, GoSucceedsByReturningAndFailsByThrowing,
    AFailureIsThrownOnceNoTaskRunsEvenWithUnclaimedUnits, FailFastThrowsWhileOtherTasksRun,
    FailuresStayUntilClearedWhichReturnsExactlyThose, AWaitReportsAFailureThatWasClearedDuringIt,
    SixtyFourFailuresAreKeptInFullAndTheRestCounted, LabelsAndReasonsAreCutAtACharacterAndStayText,
    RemoveEndsBlockedWaitersAndFreesTheName);

}  // namespace convene::test
