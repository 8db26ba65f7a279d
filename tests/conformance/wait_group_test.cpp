// A WaitGroup: its count, its tasks and its failures.

#include <atomic>
#include <thread>

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {

INSTANTIATE_TEST_SUITE_P(, Groups, testing::ValuesIn(routes), route_name);

TEST_P(Groups, OnlyCreatingMakesAGroupAndOnlyOnce) {
  EXPECT_TRUE(throws(Errc::not_found, [&] { static_cast<void>(open()); }, {"group"}));
  const auto group = create(3);
  EXPECT_EQ(group.name(), "group");
  EXPECT_TRUE(throws(Errc::already_exists, [&] { static_cast<void>(create(9)); }, {"group"}));
  EXPECT_EQ(open().status().count, 3);
  EXPECT_EQ(WaitGroup::open_or_create("group", 9, options).status().count, 3);
  EXPECT_EQ(WaitGroup::open_or_create("other", 9, options).status().count, 9);
}

TEST_P(Groups, AWaitUntilAFailureOutlastsEveryZero) {
  const auto group = create(0);
  auto watcher = blocked(group, [&] { return group.wait_for(patience, {.until_failure = true}); });
  group.start("good").done();
  EXPECT_TRUE(group.wait_for(0s));
  EXPECT_TRUE(is_blocked(watcher));
  const Task running = group.start("running");
  group.start("bad").fail("why");
  EXPECT_THAT(failures_of([&] { watcher.get(); }), ElementsAre(Field(&Failure::label, "bad")));
}

TEST_P(Groups, CreateWithoutANamePicksAUniqueOne) {
  const auto first = WaitGroup::create("", 1, options);
  const auto second = WaitGroup::create("", 2, options);
  EXPECT_NE(first.name(), second.name());
  EXPECT_EQ(WaitGroup::open(second.name(), options).status().count, 2);
}

TEST_P(Groups, OpenWaitsForTheNameAndFindsTheFirstCount) {
  EXPECT_ERRC(not_found, open(20ms));
  auto seen = std::async(std::launch::async, [&] { return open(patience).status(); });
  EXPECT_EQ(seen.wait_for(20ms), std::future_status::timeout);
  const auto group = create(5);
  EXPECT_EQ(seen.get().count, 5);
}

TEST_P(Groups, BadNamesAndFirstCountsAreRefused) {
  for (const std::string& name : std::vector<std::string>{"a/b", "..", ".a", "a\nb", std::string(201, 'x')}) {
    EXPECT_ERRC(invalid_argument, WaitGroup::create(name, 0, options)) << name;
    EXPECT_ERRC(invalid_argument, WaitGroup::open(name, options)) << name;
  }
  EXPECT_THROW(static_cast<void>(create(-1)), Error);
  EXPECT_ERRC(limit_reached, create(max_count + 1));
  EXPECT_ERRC(not_found, open());
}

TEST_P(Groups, TakingAwayMoreThanWasAddedChangesNothing) {
  const auto group = create(2);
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

TEST_P(Groups, PassingTheLargestCountChangesNothing) {
  const auto group = create(max_count - 1);
  EXPECT_ERRC(limit_reached, group.add(2));
  EXPECT_ERRC(limit_reached, group.add(std::numeric_limits<std::int64_t>::max()));
  auto task = group.start();
  EXPECT_ERRC(limit_reached, group.add(1));
  EXPECT_ERRC(limit_reached, group.start());
  group.claim().done();
  EXPECT_EQ(group.status().count, max_count - 1);
  task.done();
}

TEST_P(Groups, TheLastDoneReleasesEveryWaiter) {
  const auto group = create(2);
  auto first = blocked_on(group);
  auto second = blocked_on(group);
  open().done();
  EXPECT_EQ(first.wait_for(20ms), std::future_status::timeout);
  open().done();
  EXPECT_TRUE(first.get());
  EXPECT_TRUE(second.get());
  group.wait();
}

TEST_P(Groups, ABlockedWaiterIsReleasedThoughTheGroupIsReusedAtOnce) {
  const auto group = create(1);
  for (int round = 0; round < 10; ++round) {
    auto released = blocked_on(group);
    group.done();
    group.add(1);
    ASSERT_TRUE(released.get());
  }
  EXPECT_FALSE(group.wait_for(1ms));
}

TEST_P(Groups, ATimeoutIsFalseNeverEarlyAndLeavesNoWaiter) {
  const auto group = create(1);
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

TEST_P(Groups, AStopRequestCancelsOnlyItsOwnWait) {
  const auto group = create(1);
  std::stop_source source;
  auto cancelled = blocked_on(group, {.stop = source.get_token()});
  auto other = blocked_on(group);
  source.request_stop();
  EXPECT_ERRC(cancelled, cancelled.get());
  EXPECT_ERRC(cancelled, group.wait({.stop = source.get_token()}));
  group.done();
  EXPECT_TRUE(other.get());
}

TEST_P(Groups, ClaimTakesOverAnAddedUnitAndStatusShowsWhoHoldsIt) {
  const auto group = create(2);
  auto task = group.claim("first");
  const Status status = group.status();
  EXPECT_EQ(status.name, "group");
  EXPECT_EQ(status.count, 2);
  EXPECT_EQ(status.unclaimed, 1);
  EXPECT_THAT(status.holders, ElementsAre(FieldsAre(shown(), "first", 1, _, _, -1, _, IsEmpty(), 0U, "")));
  group.done();
  EXPECT_TRUE(throws(Errc::nothing_to_claim, [&] { group.claim().done(); }, {"group"}));
  EXPECT_FALSE(group.wait_for(0s));
  task.done();
  EXPECT_TRUE(group.wait_for(patience));
  EXPECT_TRUE(group.status().holders.empty());
}

TEST_P(Groups, ATaskEndsOnceAndMayOutliveItsHandle) {
  const auto group = create(1);
  {
    auto task = open().start("moved");
    auto moved = std::move(task);
    std::thread([&] { moved.done(); }).join();
    moved.done();
    moved.fail("too late");
  }
  EXPECT_EQ(group.status().count, 1);
  EXPECT_FALSE(group.failed());
}

TEST_P(Groups, ATaskThatIsDestroyedOrOverwrittenHasFailed) {
  const auto group = create();
  {
    auto task = group.start("overwritten");
    task = group.start("destroyed");
  }
  EXPECT_THAT(reported_by(group), ElementsAre(failure("overwritten", ""), failure("destroyed", "")));
}

TEST_P(Groups, GoSucceedsByReturningAndFailsByThrowing) {
  const auto group = create();
  std::atomic<int> ran = 0;
  for (int i = 0; i < 8; ++i) group.go([&ran] { ++ran; });
  ASSERT_TRUE(group.wait_for(patience));
  EXPECT_EQ(ran, 8);
  group.go([] { throw std::runtime_error("disk on fire"); }, "standard");
  group.go([] { throw 7; }, "other");  // NOLINT(hicpp-exception-baseclass)
  EXPECT_THAT(reported_by(group),
              UnorderedElementsAre(failure("standard", "disk on fire"), failure("other", "")));
}

TEST_P(Groups, FailFastThrowsWhileOtherTasksRun) {
  const auto group = create();
  auto slow = group.start("slow");
  auto waiter = blocked_on(group, {.fail_fast = true});
  group.start("bad").fail("why");
  EXPECT_ERRC(task_failed, waiter.get());
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(failure("bad", "why")));
  slow.done();
}

TEST_P(Groups, FailuresStayUntilClearedWhichReturnsExactlyThose) {
  const auto group = create();
  EXPECT_TRUE(group.clear_failures().empty());
  group.start("a").fail("one");
  group.add(1);
  group.done();
  group.start("b").fail("two");
  const auto both = ElementsAre(failure("a", "one"), failure("b", "two"));
  EXPECT_THAT(reported_by(group), both);
  EXPECT_THAT(group.status().failures, both);
  EXPECT_THAT(group.clear_failures(), both);
  EXPECT_FALSE(group.failed());
  EXPECT_TRUE(group.wait_for(patience));
  group.start("c").fail("three");
  EXPECT_THAT(group.clear_failures(), ElementsAre(failure("c", "three")));
}

TEST_P(Groups, AWaitReportsAFailureThatWasClearedDuringIt) {
  const auto group = create();
  auto slow = group.start();
  auto waiter = blocked_on(group);
  group.start("bad").fail("why");
  EXPECT_EQ(group.clear_failures().size(), 1U);
  slow.done();
  EXPECT_THAT(failures_of([&] { waiter.get(); }), ElementsAre(failure("bad", "why")));
  EXPECT_TRUE(group.wait_for(patience));
}

TEST_P(Groups, SixtyFourFailuresAreKeptInFullAndTheRestCounted) {
  const auto group = create();
  for (int i = 0; i < 70; ++i) group.start(std::to_string(i)).fail("why");
  EXPECT_EQ(group.status().failure_count, 70);
  EXPECT_THAT([&] { group.wait(); },
              testing::Throws<TaskFailed>(testing::Property(&TaskFailed::failure_count, 70)));
  const std::vector<Failure> kept = reported_by(group);
  ASSERT_EQ(kept.size(), 64U);
  EXPECT_EQ(kept.front().label, "0");
  EXPECT_EQ(kept.back().label, "63");
  EXPECT_EQ(group.clear_failures(), kept);
  group.start("next").fail("why");
  EXPECT_THAT(reported_by(group), ElementsAre(failure("next", "why")));
}

TEST_P(Groups, LabelsAndReasonsAreCutAtACharacterAndStayText) {
  const auto group = create();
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

TEST_P(Groups, RemoveEndsBlockedWaitersAndFreesTheName) {
  EXPECT_ERRC(not_found, remove("group", options));
  const auto group = create(1);
  auto waiter = blocked_on(group);
  remove("group", options);
  EXPECT_TRUE(throws(Errc::removed, [&] { waiter.get(); }, {"group"}));
  EXPECT_ERRC(not_found, open());
  EXPECT_EQ(create(4).status().count, 4);
}

TEST_P(Groups, AKilledWorkerIsNamedAndTheOthersFinish) {
  const auto group = create(2);
  const auto victim = peer("claim", "group", "victim");
  auto survivor = group.claim("survivor");
  auto waiter = blocked_on(group);
  victim->process().kill();
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(death(victim->process().pid(), "victim")));
  EXPECT_EQ(group.status().count, 1);
  survivor.done();
  EXPECT_TRUE(throws(Errc::task_failed, [&] { waiter.get(); }, {"group", "victim"}));
}

TEST_P(Groups, AKilledWaiterChangesNothing) {
  const auto group = create(1);
  const auto victim = start_peer("wait", "group", "");
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  victim->process().kill();
  EXPECT_TRUE(eventually([&] { return group.status().waiters == 0; }));
  group.done();
  EXPECT_TRUE(group.wait_for(patience));
}

}  // namespace convene::test::conformance
