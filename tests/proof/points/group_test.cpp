#include "shm/kinds/group.hpp"

#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm/objects/lifetime.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::AnyOf;
using testing::IsEmpty;

// The victim adds `delta` to a count of 1.
void add_units(Stage& stage, int delta) {
  const auto group = WaitGroup::create("g", 1);
  const GroupWait wait(group);
  stage.cast([&] {
    mark();
    group.add(delta);
    mark();
  });
  stage.interrupt();
  stage.let_others_react();
  EXPECT_EQ(wait.fiber.ended(), group.status().count == 0);
  churn(group);
  stage.resume();
  const std::int64_t count = group.status().count;
  EXPECT_THAT(count, AnyOf(1 + delta, stage.finished() ? 1 + delta : 1));
  if (count > 0) group.add(-count);
  group.add(1);  // The next round begins before the waiter has looked.
  answer_rings();
  EXPECT_TRUE(wait.fiber.ended());
  EXPECT_THAT(wait.failures, IsEmpty());
  group.done();
  expect_reusable(group);
}

TEST(GroupPoints, AddHappensWholeOrNotAtAll) {
  at_every_point([](Stage& stage) { add_units(stage, 2); });
}

TEST(GroupPoints, TheLastDoneHappensWholeOrNotAtAll) {
  at_every_point([](Stage& stage) { add_units(stage, -1); });
}

struct Way {
  std::string_view label{};
  bool claims = false;
  bool fails = false;
  bool toggles = false;      // Nobody waits, and the victim's last task has just ended: the fast path.
  std::size_t siblings = 0;  // Unlabelled tasks that the victim holds all along.
  std::size_t crowd = 1;     // Labelled tasks of others.
};

void run_worker(const WaitGroup& group, const Way& way, bool marks_beginning) {
  std::vector<Task> siblings(way.siblings);
  for (Task& sibling : siblings) sibling = group.start();
  if (way.toggles) group.start().done();
  if (marks_beginning) mark();
  Task task = way.claims ? group.claim(way.label) : group.start(way.label);
  mark();
  way.fails ? task.fail("the reason") : task.done();
  mark();
  for (Task& sibling : siblings) sibling.done();
}

void begin_task(Stage& stage, const Way& way) {
  const auto group = WaitGroup::create("g", way.claims ? 1 : 0);
  std::vector<Task> ours(way.crowd);
  for (Task& task : ours) task = group.start("ours");
  std::optional<GroupWait> wait;
  if (!way.toggles) wait.emplace(group);
  stage.cast([&] { run_worker(group, way, true); });
  stage.interrupt();
  if (!wait) wait.emplace(group);
  if (!stage.killed()) churn(group);
  pass(a_while);
  stage.resume();

  const Status status = group.status();
  const std::size_t lost = status.failures.size();
  const std::size_t most = stage.killed() ? way.siblings + 1 : 0;
  EXPECT_THAT(lost, AnyOf(most, stage.finished() ? most : way.siblings));
  expect_lost(status.failures, stage.pid(), way.label);
  EXPECT_EQ(status.unclaimed, way.claims && stage.killed() && lost == 0 ? 1 : 0);
  EXPECT_EQ(status.count - status.unclaimed, std::ssize(ours));
  EXPECT_FALSE(wait->fiber.ended());
  group.add(-status.unclaimed);
  for (Task& task : ours) task.done();
  answer_rings();
  EXPECT_TRUE(wait->fiber.ended());
  EXPECT_EQ(wait->failures, status.failures);
  expect_reusable(group);
}

void beginning(const Way& way) {
  at_every_point([&](Stage& stage) { begin_task(stage, way); });
}

TEST(GroupPoints, AFirstStartLeavesNoTaskOrALostOne) { beginning({}); }
TEST(GroupPoints, AFastStartLeavesNoTaskOrALostOne) { beginning({.toggles = true}); }
TEST(GroupPoints, ASecondStartLeavesOneLostTaskOrTwo) { beginning({.siblings = 1}); }
TEST(GroupPoints, AStartThatGrowsTheTableLeavesNoTaskOrALostOne) { beginning({.label = "w", .crowd = 4}); }
TEST(GroupPoints, AFastClaimLeavesTheUnitOrALostTask) { beginning({.claims = true, .toggles = true}); }
TEST(GroupPoints, AClaimLeavesTheUnitOrALostTask) { beginning({.label = "w", .claims = true}); }

void end_task(Stage& stage, const Way& way) {
  const auto group = WaitGroup::create("g");
  stage.cast([&] { run_worker(group, way, false); });
  std::optional<GroupWait> wait;
  if (!way.toggles) wait.emplace(group);
  stage.interrupt();
  if (!wait) wait.emplace(group);
  if (stage.killed() && way.siblings > 0) pass(a_while);
  stage.let_others_react();
  EXPECT_EQ(wait->fiber.ended(), stage.killed() || group.status().count == 0);
  churn(group);
  stage.resume();
  answer_rings();
  ASSERT_TRUE(wait->fiber.ended());
  EXPECT_EQ(wait->failures, group.status().failures);

  std::vector<Failure> lost = wait->failures;
  const std::size_t failed = std::erase(lost, Failure{stage.pid(), std::string(way.label), "the reason"});
  expect_lost(lost, stage.pid(), way.label);
  const std::size_t itself_lost = lost.size() - (stage.killed() ? way.siblings : 0);
  EXPECT_LE(itself_lost, stage.finished() ? 0U : 1U);
  EXPECT_EQ(failed, way.fails ? 1 - itself_lost : 0);
  expect_reusable(group);
}

void ending(const Way& way) {
  at_every_point([&](Stage& stage) { end_task(stage, way); });
}

TEST(GroupPoints, DoneEndsAnUnlabelledTaskOrLosesIt) { ending({}); }
TEST(GroupPoints, DoneEndsALabelledTaskOrLosesIt) { ending({.label = "w"}); }
TEST(GroupPoints, AFastDoneEndsItsTaskOrLosesIt) { ending({.toggles = true}); }
TEST(GroupPoints, DoneEndsOneOfTwoTasksOrLosesBoth) { ending({.siblings = 1}); }
TEST(GroupPoints, FailingALabelledTaskIsNeverASuccess) { ending({.label = "w", .fails = true}); }
TEST(GroupPoints, FailingOneOfTwoTasksIsNeverASuccess) { ending({.fails = true, .siblings = 1}); }

// Another task runs all along, so nothing but the failure itself rings the waiter. The victim fails a task of
// its own, or recovers a lost one.
void fail_beside_a_running_task(Stage& stage, std::string_view label, bool recovers) {
  const auto group = WaitGroup::create("g");
  Task ours = group.start("ours");
  if (recovers) {
    die_in([&] {
      const Task lost = group.start(label);
      mark();
    });
  }
  stage.cast([&] {
    Task task = recovers ? Task() : group.start(label);
    mark();
    recovers ? static_cast<void>(group.status()) : task.fail("the reason");
    mark();
  });
  const GroupWait impatient(group, {.fail_fast = true});
  const GroupWait patient(group);
  EXPECT_FALSE(impatient.fiber.ended());
  stage.interrupt();
  stage.let_others_react();
  EXPECT_EQ(impatient.fiber.ended(), stage.killed() || group.failed());
  stage.resume();
  answer_rings();
  EXPECT_TRUE(impatient.fiber.ended());
  EXPECT_EQ(impatient.failures.size(), 1U);
  EXPECT_FALSE(patient.fiber.ended());
  ours.done();
  answer_rings();
  EXPECT_EQ(patient.failures, impatient.failures);
  expect_reusable(group);
}

TEST(GroupPoints, ALabelledFailureRingsAFailFastWaiter) {
  at_every_point([](Stage& stage) { fail_beside_a_running_task(stage, "w", false); });
}

TEST(GroupPoints, AnUnlabelledFailureRingsAFailFastWaiter) {
  at_every_point([](Stage& stage) { fail_beside_a_running_task(stage, "", false); });
}

TEST(GroupPoints, ARecoveredLossRingsAFailFastWaiter) {
  at_every_point([](Stage& stage) { fail_beside_a_running_task(stage, "w", true); });
}

void wait_for_task(Stage& stage, bool fails) {
  const auto group = WaitGroup::create("g");
  Task task = group.start("ours");
  // The victim prints the task's pid, so its path would vary with the number of digits.
  shm::open(shm::Directory::find({}), "g", shm::Object::Role::user)->slot(1).process = 1;
  stage.cast([&] {
    mark();
    const std::vector<Failure> failures = test::failures_of([&] { group.wait(); });
    mark();
    EXPECT_EQ(failures.size(), fails ? 1U : 0U);
  });
  std::optional<GroupWait> wait;
  stage.interrupt([&] {
    wait.emplace(group);
    fails ? task.fail("the reason") : task.done();
    if (!stage.slept()) return;
    // A waiter that was blocked is not misled by what comes after its round.
    group.clear_failures();
    task = group.start();
  });
  answer_rings();
  EXPECT_TRUE(wait->fiber.ended());
  EXPECT_EQ(wait->failures.size(), fails ? 1U : 0U);
  stage.resume();
  EXPECT_EQ(unrung_sleeps(), 0);
  task.done();
  expect_reusable(group);
}

TEST(GroupPoints, AWaiterMissesNoRingAndHoldsUpNobody) {
  at_every_point([](Stage& stage) { wait_for_task(stage, false); });
}

TEST(GroupPoints, AWaiterMissesNoFailure) {
  at_every_point([](Stage& stage) { wait_for_task(stage, true); });
}

TEST(GroupPoints, ClearingForgetsAllFailuresOrNoneAndReturnsEachOnce) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g");
    group.start("one").fail("the reason");
    group.start().fail("the reason");
    const test::Scratch<std::size_t> theirs;
    stage.cast([&] {
      mark();
      *theirs = group.clear_failures().size();
      mark();
    });
    stage.interrupt();
    const std::size_t ours = group.clear_failures().size();
    EXPECT_THAT(ours, AnyOf(0U, stage.finished() ? 0U : 2U));
    group.start("three").fail("the reason");
    stage.resume();
    const std::size_t rest = group.clear_failures().size();
    EXPECT_EQ(stage.killed() ? 2 + rest : ours + *theirs + rest, 3U);
    expect_reusable(group);
  });
}

TEST(GroupPoints, RecoveryReportsEachLostTaskOnce) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g");
    const pid_t dead = die_in([&] {
      const std::array tasks{group.start(), group.start()};
      group.wait();
    });
    const GroupWait wait(group);
    stage.cast([&] {
      mark();
      static_cast<void>(group.status());
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    EXPECT_TRUE(wait.fiber.ended());
    EXPECT_EQ(wait.failures.size(), 2U);
    expect_lost(wait.failures, dead, "");
    expect_no_leak("g");
    // The victim may still mean to recover a slot, so we push its record out and fill the table anew.
    for (int failure = 0; failure < 64; ++failure) group.start("old").fail("the reason");
    group.clear_failures();
    group.start("old").fail("the reason");
    group.clear_failures();
    std::array<Task, 100> successors;
    for (Task& task : successors) task = group.start("ours");
    stage.resume();
    EXPECT_EQ(group.status().count, 100);
    EXPECT_EQ(group.status().failure_count, 0);
    for (Task& task : successors) task.done();
    expect_reusable(group);
  });
}

TEST(GroupPoints, ASpawningParentLeavesNoTaskALostOneOrARunningChild) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const GroupWait wait(group);
    static std::array<int, 2> gate{};
    ASSERT_EQ(pipe(gate.data()), 0);
    const test::Scratch<bool> worked;
    stage.cast([&] {
      pthread_atfork(nullptr, nullptr, [] { EXPECT_EQ(read(gate[0], &gate[1], 1), 1); });
      mark();
      const pid_t child = group.spawn([&] { *worked = true; }, "child");
      mark();
      waitpid(child, nullptr, 0);
    });
    stage.interrupt();
    churn(group);
    const Status before = group.status();
    ASSERT_EQ(write(gate[1], "x", 1), 1);
    stage.resume();
    while (::wait(nullptr) > 0) continue;
    group.done();
    answer_rings();
    EXPECT_TRUE(wait.fiber.ended());
    EXPECT_TRUE(*worked || !stage.finished());
    EXPECT_TRUE(!stage.killed() || before.count == (*worked ? 2 : 1));
    EXPECT_LE(wait.failures.size(), *worked ? 0U : 1U);
    expect_lost(wait.failures, stage.pid(), "child");
    expect_reusable(group);
  });
}

TEST(GroupPoints, ASpawnedChildSucceedsOnlyAfterItsWork) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g");
    const test::Scratch<bool> worked;
    pthread_atfork(nullptr, nullptr, [] {
      submit();
      mark();
    });
    stage.cast(group.spawn([&] { *worked = true; }, "child"));
    const GroupWait wait(group);
    stage.interrupt();
    stage.let_others_react();
    EXPECT_EQ(wait.fiber.ended(), stage.killed() || group.status().count == 0);
    stage.resume();
    answer_rings();
    EXPECT_TRUE(wait.fiber.ended());
    EXPECT_THAT(wait.failures.size(), AnyOf(*worked ? 0U : 1U, stage.finished() ? 0U : 1U));
    expect_lost(wait.failures, stage.pid(), "child");
    expect_reusable(group);
  });
}

// What the daemon does for a remote worker.
TEST(GroupPoints, AReceiptTellsWhetherALeaseWasBegunOrFinished) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", 1);
    const GroupWait wait(group);
    const auto object = shm::open(shm::Directory::find({}), "g", shm::Object::Role::visitor);
    const test::Scratch<std::array<shm::u64, 2>> versions;
    stage.cast([&] {
      const auto note = [&](std::size_t step) {
        return [&, step](const shm::Effect& outcome) { (*versions)[step] = outcome.version; };
      };
      auto& daemon = shm::as<shm::Group>(*object);
      mark();
      const shm::Lease lease = daemon.try_begin({.label = "w", .lease = {{"there", 1s}}}, note(0))->lease();
      const bool in_time = daemon.finish(lease, std::nullopt, note(1));
      mark();
      EXPECT_TRUE(in_time);
    });
    stage.interrupt();
    churn(group);
    stage.resume();
    const auto took_effect = [&](shm::u64 version) {
      return version != 0 && shm::as<shm::Group>(*object).took_effect(version);
    };
    const bool running = took_effect((*versions)[0]);
    EXPECT_TRUE(took_effect((*versions)[1]) || !stage.finished());
    EXPECT_EQ(group.status().count, running ? 2 : 1);
    group.done();
    running ? pass(1s + a_while) : answer_rings();
    EXPECT_TRUE(wait.fiber.ended());
    EXPECT_EQ(wait.failures.size(), running ? 1U : 0U);
    expect_lost(wait.failures, 0, "w");
    expect_reusable(group);
  });
}

}  // namespace
}  // namespace convene::proof
