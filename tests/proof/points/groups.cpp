#include "tests/proof/points/groups.hpp"

#include <gmock/gmock.h>

#include "tests/proof/points/stage.hpp"

namespace convene::proof {

using testing::IsEmpty;

GroupWait::GroupWait(const WaitGroup& group, const WaitOptions& how)
    : fiber([this, &group, how] { failures = test::failures_of([&] { group.wait(how); }); }) {}

void churn(const WaitGroup& group) {
  group.add(1);
  Task labelled = group.start("other");
  Task plain = group.start();
  group.done();
  labelled.done();
  plain.done();
}

void expect_lost(const std::vector<Failure>& failures, pid_t pid, std::string_view label) {
  for (const Failure& failure : failures) {
    EXPECT_TRUE(failure.lost);
    EXPECT_EQ(failure.pid, pid);
    EXPECT_EQ(failure.label, label);
  }
}

void expect_missing(const WaitGroup& group, const GroupWait& wait, const std::vector<std::string>& names) {
  const Status status = group.status();
  EXPECT_EQ(status.missing, names);
  EXPECT_EQ(status.count, std::ssize(names));
  EXPECT_EQ(status.unclaimed, std::ssize(names));
  for (const std::string& name : names) {
    answer_rings();
    EXPECT_FALSE(wait.fiber.ended());
    group.claim(name).done();
  }
  answer_rings();
  EXPECT_TRUE(wait.fiber.ended());
  EXPECT_EQ(wait.failures, status.failures);
  expect_reusable(group);
}

void expect_reusable(const WaitGroup& group) {
  group.clear_failures();
  const Status status = group.status();
  EXPECT_EQ(status.count, 0);
  EXPECT_EQ(status.waiters, 0);
  EXPECT_THAT(status.holders, IsEmpty());
  Task task = group.start();
  const GroupWait wait(group);
  EXPECT_FALSE(wait.fiber.ended());
  task.done();
  answer_rings();
  EXPECT_TRUE(wait.fiber.ended());
  EXPECT_THAT(wait.failures, IsEmpty());
  expect_no_leak("g");
}

}  // namespace convene::proof
