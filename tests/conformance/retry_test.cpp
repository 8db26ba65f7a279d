// Retries of a group's members, and the order and times of its failures.

#include <set>

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {
namespace {

class Retries : public Groups {
 protected:
  [[nodiscard]] WaitGroup expecting(const std::vector<std::string>& members) const {
    return WaitGroup::create("group", members, options);
  }
};

INSTANTIATE_TEST_SUITE_P(, Retries, testing::ValuesIn(routes), route_name);

TEST_P(Retries, AClaimTakesAFailedMemberAgainAndWithdrawsOnlyItsFailure) {
  const auto group = expecting({"a", "b"});
  group.claim("a").fail("first");
  group.claim("b").fail("second");
  Task again = group.claim("a");
  EXPECT_THAT(group.status().failures, ElementsAre(failure("b", "second")));
  EXPECT_EQ(group.status().count, 1);
  EXPECT_ERRC(nothing_to_claim, group.claim("a"));
  again.fail("third");
  EXPECT_THAT(reported_by(group), ElementsAre(failure("b", "second"), failure("a", "third")));
  group.claim("b").done();
  group.claim("a").done();
  EXPECT_TRUE(group.wait_for(0s));
  EXPECT_ERRC(nothing_to_claim, group.claim("a"));
}

TEST_P(Retries, AWaitUnderWayIsNotToldOfADeathThatWasRetried) {
  const auto group = expecting({"victim", "slow"});
  Task slow = group.claim("slow");
  const auto victim = peer("claim", "group", "victim");
  auto waiter = blocked_on(group);
  victim->process().kill();
  ASSERT_TRUE(eventually([&] { return group.status().count == 1; }));
  Task again = group.claim("victim");
  slow.done();
  EXPECT_TRUE(is_blocked(waiter));
  again.done();
  EXPECT_TRUE(waiter.get());
}

TEST_P(Retries, AFailureStaysUnlessItsWorkIsTakenAgain) {
  Options limited = options;
  limited.limit = 1;
  const auto group = WaitGroup::create("group", {"a"}, 1, limited);
  group.claim("a").fail("named");
  group.claim("unit").fail("anonymous");
  EXPECT_ERRC(nothing_to_claim, group.claim("unit"));
  Task other = group.start("a");
  EXPECT_FALSE(group.try_claim("a"));
  other.done();
  EXPECT_THAT(group.clear_failures(), ElementsAre(failure("a", "named"), failure("unit", "anonymous")));
  EXPECT_ERRC(nothing_to_claim, group.claim("a"));
}

TEST_P(Retries, RetryingWhomEachReportNamesReachesAllOfMoreThanItCanList) {
  std::vector<std::string> members(70);
  for (std::size_t i = 0; i < members.size(); ++i) members[i] = "m" + std::to_string(i);
  const auto group = expecting(members);
  for (const std::string& member : members) group.claim(member).fail("broke");
  group.claim("m68").done();
  std::set<std::string> retried{"m68"};
  for (const std::int64_t count : {69, 5}) {
    const TaskFailed report = report_of([&] { group.wait(); });
    EXPECT_EQ(report.failure_count(), count);
    for (const Failure& each : report.failures()) {
      group.claim(each.label).done();
      retried.insert(each.label);
    }
  }
  EXPECT_EQ(retried.size(), members.size());
  EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Retries, EveryFailureHasItsTime) {
  const auto group = create();
  const auto before = std::chrono::system_clock::now();
  group.start("a").fail("broke");
  const auto time = reported_by(group).at(0).time;
  EXPECT_GE(time, before - 1s);
  EXPECT_LE(time, std::chrono::system_clock::now());
  EXPECT_EQ(group.status().failures.at(0).time, time);
  EXPECT_EQ(group.clear_failures().at(0).time, time);
}

TEST_P(Retries, TheCauseLeadsAReportHoweverManyWereToldOfItFirst) {
  const auto group = create();
  Task cause = group.start("cause");
  for (int i = 0; i < 66; ++i) group.start("told").fail("stopped because of it");
  cause.fail("broke");
  const TaskFailed report = report_of([&] { group.wait(); });
  EXPECT_EQ(report.failure_count(), 67);
  EXPECT_EQ(report.failures().size(), 64U);
  EXPECT_THAT(report.failures().at(0), failure("cause", "broke"));
}

TEST_P(Retries, AFailFastWaitGivesTheCauseAMomentButDoesNotDependOnIt) {
  const auto group = create();
  const Task silent = group.start("silent");
  group.start("told").fail("stopped because of it");
  EXPECT_ERRC(task_failed, group.wait_for(0s, {.fail_fast = true}));
  const Failure told = reported_by(group, {.fail_fast = true}).at(0);
  EXPECT_GE(std::chrono::system_clock::now() - told.time, 900ms);
}

}  // namespace
}  // namespace convene::test::conformance
