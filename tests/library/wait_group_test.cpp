// A WaitGroup between processes: Go's behaviours, and deaths.

#include <array>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class Groups : public InTempDir {
 protected:
  [[nodiscard]] const WaitGroup& group() const { return group_; }

  [[nodiscard]] Child holding(const std::string& label) const {
    return keeping([&] { return group_.start(label); });
  }
  [[nodiscard]] Child waiter() const {
    return blocked(group_, [&] { group_.wait(); });
  }

 private:
  WaitGroup group_ = WaitGroup::create("group");
};

TEST_F(Groups, TwoGroupsAreReusedForManyRounds) {
  constexpr int workers = 16;
  constexpr int rounds = 100;
  const auto gate = WaitGroup::create("gate");
  const Handshake begin;
  const Handshake passed;
  const Counter through;
  auto all = children(workers, [&](int) {
    for (int round = 0; round < rounds; ++round) {
      begin.wait();
      group().done();
      gate.wait();
      ++*through;
      passed.post();
    }
  });
  for (int round = 0; round < rounds; ++round) {
    group().add(workers);
    gate.add(workers);
    begin.post(workers);
    ASSERT_TRUE(group().wait_for(patience));
    for (int i = 0; i < workers; ++i) {
      ASSERT_EQ(*through, round * workers);
      gate.done();
    }
    passed.wait(workers);
  }
  expect_success(all);
}

TEST_F(Groups, AWaitNeverReturnsBeforeTheLastDoneAndSeesAllThatWasWritten) {
  constexpr int rounds = 2000;
  const Scratch<std::array<int, 3>> written;  // Not atomic: the group alone orders it.
  const std::array<Handshake, 3> begin;
  auto all = children(3, [&](int worker) {
    const auto me = static_cast<std::size_t>(worker);
    for (int round = 1; round <= rounds; ++round) {
      begin.at(me).wait();
      Task task = me == 0 ? Task() : group().claim(me == 1 ? "" : "labelled");
      written->at(me) = round;
      if (me == 0) group().done();
      task.done();
    }
  });
  for (int round = 1; round <= rounds; ++round) {
    group().add(3);
    for (const Handshake& one : begin) one.post();
    ASSERT_TRUE(group().wait_for(patience));
    ASSERT_THAT(*written, testing::Each(round));
  }
  expect_success(all);
}

TEST_F(Groups, OfRacingDonesExactlyTheSurplusIsRefused) {
  group().add(10'000);
  const Counter refused;
  auto all = children(4, [&](int) {
    for (int i = 0; i < 2600; ++i) {
      if (throws(Errc::negative_count, [&] { group().done(); })) ++*refused;
    }
  });
  expect_success(all);
  EXPECT_EQ(*refused, 400);
  EXPECT_EQ(group().status().count, 0);
}

TEST_F(Groups, AWaiterThatSleptThroughZeroAndTheNextRoundIsReleased) {
  group().add(1);
  Child sleeper = waiter();
  sleeper.stop();
  for (int round = 0; round < 1000; ++round) {
    group().done();
    group().add(1);
  }
  sleeper.resume();
  EXPECT_EQ(sleeper.wait(), 0);
}

TEST_F(Groups, OfThreeWorkersTheKilledOneIsNamed) {
  const Handshake finish;
  const Child first = working(group(), "first", finish);
  Child victim = holding("victim");
  const Child third = working(group(), "third", finish);
  const std::string pid = std::to_string(victim.pid());
  Child watcher = blocked(group(), [&] {
    EXPECT_TRUE(throws(Errc::task_failed, [&] { group().wait(); }, {"group", "victim", pid}));
  });
  victim.kill();
  EXPECT_FALSE(group().wait_for(a_while));
  EXPECT_TRUE(watcher.running());
  finish.post(2);
  EXPECT_EQ(watcher.wait(), 0);
  EXPECT_THAT(reported_by(group()), ElementsAre(lost(victim.pid(), "victim")));
}

TEST_F(Groups, AnExitWithoutDoneIsLostAndStatusListsTheStalled) {
  group().add(8);
  const Child stalled = keeping([&] { return group().claim("stalled"); });
  const Child stuck = keeping([&] { return group().claim("stuck"); });
  auto others = children(6, [&](int i) {
    Task task = group().claim("rank " + std::to_string(i));
    if (i == 3) ::_exit(0);
    task.done();
  });
  expect_success(others);
  EXPECT_THAT(reported_by(group(), {.fail_fast = true}), ElementsAre(lost(others[3].pid(), "rank 3")));
  EXPECT_FALSE(group().wait_for(10ms));
  EXPECT_THAT(group().status().holders,
              UnorderedElementsAre(holder(stalled.pid(), "stalled", 1), holder(stuck.pid(), "stuck", 1)));
}

TEST_F(Groups, AnExecLosesTheTaskWhileTheProcessLives) {
  Child worker([&] {
    const Task task = group().start("exec");
    exec({"sleep", "600"});
  });
  ASSERT_TRUE(eventually([&] { return group().status().failure_count == 1; }));
  EXPECT_THAT(reported_by(group()), ElementsAre(lost(worker.pid(), "exec")));
  EXPECT_TRUE(worker.running());
}

TEST_F(Groups, AClearCountsTheFailuresThatItCannotList) {
  for (int i = 0; i < 70; ++i) group().start().fail("why");
  std::int64_t count = 0;
  EXPECT_EQ(group().clear_failures(&count).size(), 64U);
  EXPECT_EQ(count, 70);
}

TEST_F(Groups, AClearTakesAnEarlierDeathHoweverRecentlyItLooked) {
  std::vector<Child> crowd;  // Makes each look costly.
  crowd.reserve(300);
  for (int i = 0; i < 300; ++i) crowd.push_back(holding("lives"));
  for (int round = 0; round < 10; ++round) {
    const auto witness = WaitGroup::create();
    Child worker = keeping([&] { return std::array{group().start("dies"), witness.start()}; });
    group().clear_failures();
    worker.kill();
    ASSERT_TRUE(eventually([&] { return witness.status().count == 0; }));  // Locks can outlive `waitpid`.
    ASSERT_THAT(group().clear_failures(), ElementsAre(lost(worker.pid(), "dies")));
  }
}

TEST_F(Groups, EveryTaskOfADeadProcessIsCountedOffButNoAddedUnit) {
  Child worker = keeping([&] {
    group().add(4);
    group().start().done();
    return std::array{group().start(), group().claim(), group().start(), group().claim("named")};
  });
  EXPECT_THAT(group().status().holders,
              UnorderedElementsAre(holder(worker.pid(), "", 3), holder(worker.pid(), "named", 1)));
  worker.kill();
  const std::vector<Failure> failures = reported_by(group());
  EXPECT_THAT(failures, testing::IsSupersetOf({lost(worker.pid(), ""), lost(worker.pid(), "named")}));
  const Status after = group().status();
  EXPECT_EQ(after.count, 2);
  EXPECT_EQ(after.unclaimed, 2);
  EXPECT_THAT(after.holders, IsEmpty());
}

TEST_F(Groups, ADeathAfterDoneIsNoFailure) {
  keeping([&] {
    group().start().done();
    group().start("labelled").done();
    group().add(1);
    return 0;
  }).kill();
  EXPECT_FALSE(group().wait_for(a_while));
  group().done();
  EXPECT_THAT(reported_by(group()), IsEmpty());
}

TEST_F(Groups, AWaitWithNoTimeLeftStillReportsADeath) {
  holding("victim").kill();
  EXPECT_TRUE(
      eventually([&] { return !failures_of([&] { static_cast<void>(group().wait_for(0s)); }).empty(); }));
}

TEST_F(Groups, PollingFailedAloneNoticesADeath) {
  Child victim = holding("victim");
  EXPECT_FALSE(group().failed());
  victim.kill();
  EXPECT_TRUE(eventually([&] { return group().failed(); }));
}

TEST_F(Groups, AStoppedHolderIsNeverDeclaredDeadAndItsDoneCountsOnce) {
  group().add(1);
  const Handshake finish;
  Child worker = working(group(), "stopped", finish);
  worker.stop();
  finish.post();
  EXPECT_FALSE(group().wait_for(2500ms, {.fail_fast = true}));
  worker.resume();
  EXPECT_EQ(worker.wait(), 0);
  EXPECT_EQ(group().status().count, 1);
  EXPECT_FALSE(group().failed());
}

TEST_F(Groups, KilledAndStoppedWaitersHoldUpNeitherDoneNorTheOthers) {
  group().add(1);
  Child dead = waiter();
  Child stopped = waiter();
  Child first = waiter();
  Child second = waiter();
  EXPECT_EQ(group().status().waiters, 4);
  dead.kill();
  stopped.stop();
  group().done();
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  stopped.resume();
  EXPECT_EQ(stopped.wait(), 0);
  EXPECT_EQ(group().status().waiters, 0);
  group().add(1);
  EXPECT_FALSE(group().wait_for(20ms)) << "the dead waiter's wake-up was left for a later one";
}

TEST_F(Groups, AStoppedWaiterDoesNotKeepTheOthersFromNoticingADeath) {
  Child victim = holding("victim");
  const Child stopped = waiter();
  Child live = blocked(group(), [&] { EXPECT_ERRC(task_failed, group().wait()); });
  stopped.stop();
  victim.kill();
  EXPECT_EQ(live.wait(), 0);
}

TEST_F(Groups, AWaiterThatSleptThroughAFailureAndItsClearingStillHearsOfIt) {
  Task task = group().start("bad");
  Child sleeper = blocked(group(), [&] {
    EXPECT_THAT(reported_by(group()), ElementsAre(failure_is(::getppid(), "bad", "why", false, "")));
  });
  sleeper.stop();
  task.fail("why");
  group().clear_failures();
  group().add(1);
  sleeper.resume();
  EXPECT_EQ(sleeper.wait(), 0);
}

TEST_F(Groups, AWaiterThatSleptThroughTheMomentWhenNoTaskRanStillThrows) {
  group().add(5);
  Task task = group().claim();
  Child sleeper = blocked(group(), [&] { EXPECT_ERRC(task_failed, group().wait()); });
  sleeper.stop();
  task.fail("why");
  Task next = group().claim();
  sleeper.resume();
  next.done();
  EXPECT_EQ(sleeper.wait(), 0);
}

TEST_F(Groups, RacingClearsReturnEachFailureExactlyOnce) {
  constexpr int rounds = 50;
  const Scratch<std::array<std::atomic<int>, std::size_t{4} * rounds>> returned;
  auto all = children(4, [&](int worker) {
    for (int i = 0; i < rounds; ++i) {
      group().start(std::to_string(worker * rounds + i)).fail("why");
      for (const Failure& failure : group().clear_failures()) ++returned->at(std::stoul(failure.label));
    }
  });
  expect_success(all);
  for (const std::atomic<int>& times : *returned) ASSERT_EQ(times, 1);
}

TEST_F(Groups, AFullTableIsRefusedAndThePlacesOfTheDeadComeBackUnaided) {
  const Counter places;
  const auto fill = [&] {
    std::vector<Task> tasks;
    EXPECT_TRUE(throws(Errc::limit_reached, [&] {
      for (int i = 0; i < 1'000'000; ++i) tasks.push_back(group().start("labelled"));
    }));
    *places = static_cast<int>(tasks.size());
    return tasks;
  };
  // Nobody waits or looks in between, so it is `start` that has to find the room.
  for (int generation = 0; generation < 10; ++generation) {
    keeping(fill).kill();
    ASSERT_GE(*places, 16'384);
  }
  EXPECT_FALSE(reported_by(group()).empty());
  EXPECT_EQ(group().status().count, 0);
}

}  // namespace
}  // namespace convene::test
