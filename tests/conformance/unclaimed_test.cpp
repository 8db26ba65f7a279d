// A wait with a failure on record, while units are unclaimed.

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {

TEST_P(Groups, AWaitGivesUpOnUnclaimedUnitsTwoSecondsAfterTheLastTaskAndCountsThem) {
  const auto group = create(5);
  auto slow = group.claim("slow");
  auto waiter = blocked_on(group);
  group.claim("bad").fail("no input");
  EXPECT_TRUE(group.failed());
  EXPECT_FALSE(group.wait_for(500ms));
  const auto last_task_ran = std::chrono::steady_clock::now();
  slow.done();
  const TaskFailed report = report_of([&] { waiter.get(); });
  EXPECT_GE(std::chrono::steady_clock::now() - last_task_ran, 2s);
  EXPECT_EQ(report.unclaimed(), 3);
  EXPECT_THAT(report.what(),
              AllOf(HasSubstr("group"), HasSubstr("bad"), HasSubstr("no input"), HasSubstr("3")));
  EXPECT_EQ(group.status().unclaimed, 3);
}

TEST_P(Groups, KeepGoingOutlastsAWaitThatGivesUpEvenInShortSlices) {
  const auto group = create(3);
  auto patient = blocked_on(group, {.keep_going = true});
  group.claim("bad").fail("why");
  const auto wait_in_slices = [&] { static_cast<void>(eventually([&] { return group.wait_for(50ms); })); };
  EXPECT_EQ(report_of(wait_in_slices).unclaimed(), 2);
  EXPECT_FALSE(group.wait_for(100ms, {.keep_going = true}));
  EXPECT_TRUE(is_blocked(patient));
  group.claim().done();
  group.done();
  const TaskFailed report = report_of([&] { patient.get(); });
  EXPECT_THAT(report.failures(), ElementsAre(failure("bad", "why")));
  EXPECT_EQ(report.unclaimed(), 0);
}

TEST_P(Groups, FailFastDoesNotWaitForUnclaimedUnitsAndCountsThem) {
  const auto group = create(3);
  group.claim("bad").fail("why");
  EXPECT_EQ(report_of([&] { static_cast<void>(group.wait_for(0s, {.fail_fast = true})); }).unclaimed(), 2);
}

}  // namespace convene::test::conformance
