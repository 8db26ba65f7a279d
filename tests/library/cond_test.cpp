// A Cond between processes: Go's behaviours, timeouts, and dead or stopped waiters.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class Conds : public InTempDir {
 protected:
  [[nodiscard]] const Cond& cond() const { return cond_; }
  [[nodiscard]] const Shared<int>& value() const { return value_; }

  // A child that is in line by the time this returns, and adds one to the value when it is woken.
  [[nodiscard]] Child sleeper() const {
    return in_line([&](Shared<int>::Guard& guard) {
      cond_.wait(guard);
      ++*guard;
    });
  }

  // The lock is free again only once the child has its place in line.
  [[nodiscard]] Child in_line(const std::function<void(Shared<int>::Guard&)>& wait) const {
    const Handshake locked;
    Child child([&] {
      auto guard = value_.lock();
      locked.post();
      wait(guard);
    });
    locked.wait();
    static_cast<void>(value_.lock());
    return child;
  }

  void expect_still_asleep(Child& child, std::size_t waiters) const {
    EXPECT_FALSE(eventually([&] { return !child.running(); }, a_while));
    EXPECT_EQ(cond_.waiters(), waiters);
  }

 private:
  Cond cond_ = Cond::create("cond");
  Shared<int> value_ = Shared<int>::create("value");
};

TEST_F(Conds, OneSignalWakesExactlyOneAndTheLongestWaiter) {
  std::vector<Child> line;
  line.reserve(8);
  for (int i = 0; i < 8; ++i) line.push_back(sleeper());
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(cond().waiters(), static_cast<std::size_t>(8 - i));
    cond().signal();
    ASSERT_EQ(line[static_cast<std::size_t>(i)].wait(), 0);
    std::this_thread::sleep_for(5ms);  // Time for a second one to show itself.
    EXPECT_EQ(*value().lock(), i + 1);
  }
}

TEST_F(Conds, AHundredGenerationsOfWaitersWakeInOrder) {
  Child elder = sleeper();
  for (int generation = 1; generation <= 100; ++generation) {
    Child younger = sleeper();
    cond().signal();
    ASSERT_EQ(elder.wait(), 0);
    ASSERT_EQ(*value().lock(), generation);
    elder = std::move(younger);
  }
}

TEST_F(Conds, TwoHundredWaitersEachWakeOnceForEachOfTwoHundredBroadcasts) {
  constexpr int crowd = 200;
  const Handshake all_in_line;
  const Counter broadcasts;
  auto all = children(crowd, [&](int) {
    auto guard = value().lock();
    for (int round = 1; round <= crowd; ++round) {
      if (++*guard == round * crowd) all_in_line.post();
      cond().wait(guard);
      ASSERT_EQ(*broadcasts, round);
    }
  });
  for (int round = 1; round <= crowd; ++round) {
    all_in_line.wait();
    const auto guard = value().lock();
    ++*broadcasts;
    cond().broadcast();
  }
  expect_success(all);
}

TEST_F(Conds, ALateWaiterCannotStealASignalOrABroadcast) {
  for (const auto wake : {&Cond::signal, &Cond::broadcast}) {
    Child early = sleeper();
    early.stop();
    (cond().*wake)();
    {
      auto guard = value().lock();
      EXPECT_EQ(cond().wait_for(guard, a_while), std::cv_status::timeout);
    }
    early.resume();
    EXPECT_EQ(early.wait(), 0);
  }
}

TEST_F(Conds, ASignalWithNobodyWaitingIsNotKeptAndNothingWakesSpuriously) {
  cond().signal();
  cond().broadcast();
  auto guard = value().lock();
  // Longer than the once-a-second look at a predicate.
  EXPECT_EQ(cond().wait_for(guard, 1200ms), std::cv_status::timeout);
  EXPECT_TRUE(guard.owns_lock());
}

TEST_F(Conds, ASignalToAWaiterThatDiesBeforeRetakingItsLockGoesToTheNext) {
  Child first = sleeper();
  Child second = sleeper();
  Child third = sleeper();
  Child fourth = sleeper();
  {
    const auto guard = value().lock();
    cond().signal();
    EXPECT_TRUE(eventually([&] { return value().status().waiters == 1; }));
    second.kill();
    first.kill();
  }
  EXPECT_EQ(third.wait(), 0);
  expect_still_asleep(fourth, 1);
}

TEST_F(Conds, ADeadWaitersSignalDoesNotGoToOneThatCameAfterIt) {
  Child first = sleeper();
  first.stop();
  cond().signal();
  Child late = sleeper();
  first.kill();
  expect_still_asleep(late, 1);
}

// Without the dead one, each signal would have found a waiter. Its place in line must not cost one of them.
TEST_F(Conds, ADeadWaitersSignalIsNotLostWhenASecondSignalReachesItsHeirFirst) {
  Child dead = sleeper();
  Child heir = sleeper();
  heir.stop();  // So that nobody notices the death before the second signal.
  dead.kill();
  cond().signal();
  Child late = sleeper();
  cond().signal();
  heir.resume();
  EXPECT_EQ(heir.wait(), 0);
  EXPECT_EQ(late.wait(), 0);
}

TEST_F(Conds, ADeadWaitersSignalIsNotRevivedByASignalToOneThatCameAfterIt) {
  Child first = sleeper();
  first.stop();
  cond().signal();
  Child second = sleeper();
  Child third = sleeper();
  cond().signal();
  first.kill();
  EXPECT_EQ(second.wait(), 0);
  expect_still_asleep(third, 1);
}

TEST_F(Conds, ASignalThatWasUsedIsNotPassedOnByALaterDeath) {
  Child first = in_line([&](auto& guard) {
    cond().wait(guard);
    die();
  });
  Child second = sleeper();
  cond().signal();
  EXPECT_EQ(first.wait(), killed);
  expect_still_asleep(second, 1);
}

TEST_F(Conds, AfterOneOfThreeSleepersIsKilledSignalsAndBroadcastsReachTheLiving) {
  for (int round = 0; round < 5; ++round) {
    Child dead = sleeper();
    Child second = sleeper();
    Child third = sleeper();
    dead.kill();
    cond().signal();
    ASSERT_EQ(second.wait(), 0);
    EXPECT_EQ(cond().waiters(), 1U);
    cond().broadcast();
    ASSERT_EQ(third.wait(), 0);
  }
}

TEST_F(Conds, SignalAndBroadcastWaitForNoStoppedWaiter) {
  Child stopped = sleeper();
  Child second = sleeper();
  Child third = sleeper();
  stopped.stop();
  cond().signal();
  cond().signal();
  EXPECT_EQ(second.wait(), 0);
  for (int i = 0; i < 1000; ++i) cond().broadcast();
  EXPECT_EQ(third.wait(), 0);
  stopped.resume();
  EXPECT_EQ(stopped.wait(), 0);
}

TEST_F(Conds, OneOfTwoTimedWaitersIsKilledAndRestartedAThousandTimes) {
  const auto wait_until_set = [&](Shared<int>::Guard& guard) {
    for (int i = 0; i < 1'000'000 && *guard == 0; ++i) cond().wait_for(guard, 1ms);
  };
  Child survivor = in_line(wait_until_set);
  for (int i = 0; i < 1000; ++i) {
    Child victim = in_line(wait_until_set);
    if (i % 2 == 0) cond().signal();
    ASSERT_EQ(victim.kill(), killed);
  }
  *value().lock() = 1;
  EXPECT_EQ(survivor.wait(), 0);
  EXPECT_EQ(cond().waiters(), 0U);
  Child next = sleeper();
  cond().signal();
  EXPECT_EQ(next.wait(), 0);
}

TEST_F(Conds, AWaitThatTimedOutConsumesNoSignal) {
  Child timed =
      in_line([&](auto& guard) { EXPECT_EQ(cond().wait_for(guard, 50ms), std::cv_status::timeout); });
  Child second = sleeper();
  EXPECT_EQ(timed.wait(), 0);
  cond().signal();
  EXPECT_EQ(second.wait(), 0);
}

TEST_F(Conds, ASignalAtTheMomentOfATimeoutWakesThatWaiterOrTheNext) {
  for (int lead = 0; lead < 100; ++lead) {
    *value().lock() = 0;
    const auto deadline = steady_clock::now() + 5ms;
    Child timed = in_line([&](auto& guard) {
      if (cond().wait_until(guard, deadline) == std::cv_status::no_timeout) *guard += 100;
    });
    const Child next = sleeper();
    std::this_thread::sleep_until(deadline + 4us * (lead - 50));
    cond().signal();
    ASSERT_EQ(timed.wait(), 0);
    ASSERT_TRUE(eventually([&] { return *value().lock() != 0; })) << "the signal was lost";
    const auto guard = value().lock();
    ASSERT_THAT(std::pair(*guard, cond().waiters()), testing::AnyOf(std::pair(100, 1U), std::pair(1, 0U)));
  }
}

TEST_F(Conds, APredicateWaitEndsWithinTwoSecondsThoughItsSignallerDied) {
  EXPECT_TRUE(can_take_under(2s, [&] {
    *value().lock() = 0;
    Child waiter = in_line([&](auto& guard) { cond().wait(guard, [&] { return *guard > 100; }); });
    Child setter([&] {
      *value().lock() = 101;
      die();
    });
    EXPECT_EQ(waiter.wait(), 0);
  }));
}

TEST_F(Conds, APredicateWaiterKeepsItsPlaceInLineWhileItLooksAgain) {
  const Counter looks;
  Child first = in_line([&](auto& guard) { cond().wait(guard, [&] { return ++*looks, *guard > 0; }); });
  Child second = sleeper();
  ASSERT_TRUE(eventually([&] { return *looks >= 2; }));
  {
    const auto guard = value().lock();
    *guard = 1;
    cond().signal();
  }
  EXPECT_EQ(first.wait(), 0);
  expect_still_asleep(second, 1);
}

TEST_F(Conds, IfRetakingTheLockThrowsTheWaitThrowsWithoutIt) {
  const auto mutex = Mutex::create("mutex");
  Child waiter = blocked(cond(), [&] {
    std::unique_lock lock(mutex);
    EXPECT_ERRC(owner_died, cond().wait(lock));
    EXPECT_FALSE(lock.owns_lock());
    EXPECT_ERRC(not_owner, mutex.unlock());
  });
  keeping([&] { return std::unique_lock(mutex); }).kill();
  cond().signal();
  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_EQ(cond().waiters(), 0U);
}

TEST_F(Conds, WaitingWithoutTheLockIsRefusedAndLeavesNoPlaceInLine) {
  const auto mutex = Mutex::create("mutex");
  EXPECT_ERRC(not_owner, cond().wait(mutex));
  auto guard = value().lock();
  guard.unlock();
  EXPECT_ERRC(not_owner, cond().wait(guard));
  EXPECT_EQ(cond().waiters(), 0U);
  Child next = sleeper();
  cond().signal();
  EXPECT_EQ(next.wait(), 0);
}

TEST_F(Conds, WaitingCommitsTheValue) {
  Child writer = in_line([&](auto& guard) {
    *guard = 5;
    cond().wait(guard);
    *guard = 6;
    die();
  });
  EXPECT_EQ(*value().lock(), 5);
  cond().signal();
  EXPECT_EQ(writer.wait(), killed);
  EXPECT_EQ(*value().lock(), 5);
}

}  // namespace
}  // namespace convene::test
