// When a wait on a group with a failure ends, and whose round the failure belongs to.

#include <gmock/gmock.h>

#include "client/local/access.hpp"
#include "shm/kinds/group.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

// The last running task has just ended. The margin is shorter than a tick, so the waiter must have been rung.
void expect_to_give_up_in_time(const GroupWait& wait) {
  constexpr auto margin = 20ms;
  pass(shm::unclaimed_grace - margin);
  EXPECT_FALSE(wait.fiber.ended());
  pass(2 * margin);
  EXPECT_TRUE(wait.fiber.ended());
  EXPECT_FALSE(wait.failures.empty());
}

// The victim may go on to settle a word that stood, with no task running, before the failure.
TEST(GroupPoints, ALateSettlerReportsNoFailureWhileATaskRuns) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const GroupWait wait(group);
    group.start().done();
    stage.cast([&] {
      mark();
      Task task = group.start();
      mark();
      task.done();
    });
    stage.interrupt();
    Task running = group.start();
    group.start().fail("the reason");
    stage.resume();
    pass(shm::unclaimed_grace + a_while);
    EXPECT_FALSE(wait.fiber.ended());
    running.done();
    expect_to_give_up_in_time(wait);
    group.done();
    expect_reusable(group);
  });
}

// The victim is the first to see that no task runs, and may note the time when that no longer matters.
void poll_a_failed_group(Stage& stage, const WaitGroup& group) {
  group.start().fail("the reason");
  stage.cast([&] {
    shm::GroupWait wait(detail::object_of<shm::Group>(group), {});
    mark();
    const bool over = wait.poll();
    mark();
    EXPECT_TRUE(!over || group.status().count == 0);
  });
  stage.interrupt();
}

TEST(GroupPoints, ALateWaiterDoesNotShortenTheGraceAfterTheNextTask) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    poll_a_failed_group(stage, group);
    Task running = group.start();
    const GroupWait wait(group);
    pass(shm::unclaimed_grace + a_while);
    EXPECT_FALSE(wait.fiber.ended());
    running.done();
    stage.resume();
    expect_to_give_up_in_time(wait);
    group.done();
    expect_reusable(group);
  });
}

// Nobody waits when the next round's task fails, so nothing records that it ran.
TEST(GroupPoints, ALateWaiterDoesNotShortenTheGraceOfTheNextRound) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    poll_a_failed_group(stage, group);
    group.done();
    group.clear_failures();
    stage.resume();
    pass(shm::unclaimed_grace);
    group.start().fail("the reason");
    group.expect("db");
    expect_to_give_up_in_time(GroupWait(group));
    group.claim("db").done();
    expect_reusable(group);
  });
}

// The victim's task is short, and ends just before the grace would.
TEST(GroupPoints, ATaskThatRunsStartsTheGraceAnew) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", std::vector<std::string>{"db"});
    const GroupWait wait(group);
    group.start().fail("the reason");
    const GroupWait patient(group, {.keep_going = true});
    pass(shm::unclaimed_grace - a_while);
    stage.cast([&] {
      group.start().done();
      mark();
      group.start().done();
      mark();
    });
    stage.interrupt();
    pass(shm::unclaimed_grace - a_while);
    EXPECT_FALSE(wait.fiber.ended());
    stage.resume();
    pass(shm::unclaimed_grace + a_while);
    EXPECT_TRUE(wait.fiber.ended());
    EXPECT_FALSE(patient.fiber.ended());
    group.claim("db").done();
    answer_rings();
    EXPECT_EQ(patient.failures, wait.failures);
    expect_reusable(group);
  });
}

// The slow waiter does not look until the victim has failed the next round.
TEST(GroupPoints, AFailureInTheNextRoundLeavesAGoodRoundGood) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const GroupWait slow(group);
    group.done();
    stage.cast([&] {
      Task task = group.start("w");
      mark();
      task.fail("the reason");
      mark();
    });
    const GroupWait next(group);
    stage.interrupt();
    static_cast<void>(group.status());
    stage.resume();
    stage.let_others_react();
    EXPECT_TRUE(slow.fiber.ended() && next.fiber.ended());
    EXPECT_THAT(slow.failures, testing::IsEmpty());
    EXPECT_EQ(next.failures.size(), 1U);
    expect_reusable(group);
  });
}

}  // namespace
}  // namespace convene::proof
