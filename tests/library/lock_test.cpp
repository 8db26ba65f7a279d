// Mutex and Shared between processes.

#include <array>
#include <memory>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class Mutexes : public InTempDir {
 protected:
  [[nodiscard]] const Mutex& mutex() const { return mutex_; }
  [[nodiscard]] Child locker() const {
    return keeping([&] { return std::unique_lock(mutex_); });
  }
  [[nodiscard]] Child queued() const {
    return blocked(mutex_, [&] { const std::lock_guard lock(mutex_); });
  }

 private:
  Mutex mutex_ = Mutex::create("mutex");
};

TEST_F(Mutexes, ExcludeEachOther) {
  constexpr int rounds = 10'000;
  const Scratch<int> total;
  auto all = children(8, [&](int) {
    for (int i = 0; i < rounds; ++i) {
      if (i % 3 != 0 || !mutex().try_lock()) mutex().lock();
      const int before = *total;
      if (i % 2000 == 0) std::this_thread::yield();
      *total = before + 1;
      mutex().unlock();
    }
  });
  expect_success(all);
  EXPECT_EQ(*total, 8 * rounds);
}

TEST_F(Mutexes, TryLockFailsOnlyWhileItIsHeld) {
  ASSERT_TRUE(mutex().try_lock());
  EXPECT_FALSE(mutex().try_lock());
  in_child([&] {
    EXPECT_FALSE(mutex().try_lock());
    EXPECT_FALSE(mutex().try_lock_for(10ms));
    EXPECT_FALSE(mutex().try_lock_until(std::chrono::system_clock::now() + 10ms));
  });
  Child timed = blocked(mutex(), [&] { EXPECT_TRUE(std::unique_lock(mutex(), patience).owns_lock()); });
  mutex().unlock();
  EXPECT_EQ(timed.wait(), 0);
  EXPECT_TRUE(std::unique_lock(mutex(), std::try_to_lock).owns_lock());
}

TEST_F(Mutexes, UnlockingWhatThisProcessDoesNotHoldChangesNothing) {
  EXPECT_TRUE(throws(Errc::not_owner, [&] { mutex().unlock(); }, {"mutex"}));
  mutex().lock();
  mutex().unlock();
  EXPECT_ERRC(not_owner, mutex().unlock());
  const Child other = locker();
  EXPECT_ERRC(not_owner, mutex().unlock());
  EXPECT_FALSE(mutex().try_lock());
  EXPECT_THAT(mutex().status().holders, ElementsAre(testing::Field(&Holder::pid, other.pid())));
}

TEST_F(Mutexes, AnotherHandleOfTheHoldingProcessMayUnlock) {
  mutex().lock();
  Mutex::open("mutex").unlock();
  in_child([&] { EXPECT_TRUE(std::unique_lock(mutex(), std::try_to_lock).owns_lock()); });
}

TEST_F(Mutexes, AHogStarvesNobody) {
  const Handshake hogging;
  Child hog([&] {
    for (int i = 0; i < 1'000'000; ++i) {
      const std::lock_guard lock(mutex());
      if (i == 0) hogging.post();
      std::this_thread::sleep_for(100us);
    }
  });
  hogging.wait();
  auto modest = children(3, [&](int) {
    for (int i = 0; i < 10; ++i) {
      std::this_thread::sleep_for(100us);
      const std::lock_guard lock(mutex());
    }
  });
  expect_success(modest);
  EXPECT_TRUE(hog.running());
}

TEST_F(Mutexes, StoppedAndKilledWaitersDoNotHoldUpTheOthers) {
  mutex().lock();
  Child stopped = queued();
  Child dead = queued();
  Child live = queued();
  std::this_thread::sleep_for(50ms);  // Long enough for them to count as starving.
  stopped.stop();
  dead.kill();
  mutex().unlock();
  EXPECT_EQ(live.wait(), 0);
  in_child([&] {
    for (int i = 0; i < 100'000; ++i) const std::lock_guard lock(mutex());
  });
  stopped.resume();
  EXPECT_EQ(stopped.wait(), 0);
}

TEST_F(Mutexes, AStoppedHolderKeepsTheLock) {
  const Child stopped = locker();
  stopped.stop();
  EXPECT_FALSE(mutex().try_lock_for(a_while));
}

TEST_F(Mutexes, EverybodyHearsWhoDiedUntilItIsRepaired) {
  Child victim = locker();
  const std::string pid = std::to_string(victim.pid());
  const auto hear = [&] { EXPECT_TRUE(throws(Errc::owner_died, [&] { mutex().lock(); }, {"mutex", pid})); };
  Child first = blocked(mutex(), hear);
  Child second = blocked(mutex(), hear);
  victim.kill();
  EXPECT_EQ(first.wait(), 0);
  EXPECT_EQ(second.wait(), 0);
  hear();
  EXPECT_ERRC(owner_died, mutex().try_lock());
  EXPECT_ERRC(not_owner, mutex().unlock());
  EXPECT_THAT(mutex().status().failures, ElementsAre(lost(victim.pid(), "")));

  EXPECT_TRUE(mutex().repair(
      [&] { EXPECT_THAT(mutex().status().holders, ElementsAre(testing::Field(&Holder::pid, ::getpid()))); }));
  EXPECT_FALSE(mutex().repair([] { ADD_FAILURE() << "nothing to repair"; }));
  EXPECT_THAT(mutex().status().failures, IsEmpty());
  in_child([&] { const std::lock_guard ordinary(mutex()); });
}

TEST_F(Mutexes, TryLockAloneNoticesADeadHolder) {
  locker().kill();
  EXPECT_TRUE(
      eventually([&] { return !!throws(Errc::owner_died, [&] { EXPECT_FALSE(mutex().try_lock()); }); }));
}

TEST_F(Mutexes, ARepairThatThrowsOrDiesLeavesItBroken) {
  locker().kill();
  EXPECT_THROW(mutex().repair([] { throw std::range_error("no"); }), std::range_error);
  EXPECT_ERRC(owner_died, mutex().lock());
  EXPECT_EQ(Child([&] { mutex().repair(die); }).wait(), killed);
  EXPECT_ERRC(owner_died, mutex().lock());
  EXPECT_TRUE(mutex().repair([] {}));
}

TEST_F(Mutexes, OfRacingRepairsExactlyOneRuns) {
  locker().kill();
  const Counter ran;
  auto all = children(6, [&](int) {
    mutex().repair([&] {
      std::this_thread::sleep_for(10ms);
      ++*ran;
    });
    const std::lock_guard ordinary(mutex());
  });
  expect_success(all);
  EXPECT_EQ(*ran, 1);
}

using SharedValues = InTempDir;

TEST_F(SharedValues, StartFromTheCreatorsValueAndLoseNoUpdate) {
  const auto total = Shared<long>::create("total", 7);
  auto all = children(8, [](int) {
    const auto mine = Shared<long>::open_or_create("total", -1);
    for (int i = 0; i < 10'000; ++i) ++*mine.lock();
  });
  expect_success(all);
  EXPECT_EQ(*total.lock(), 80'007);
}

TEST_F(SharedValues, GoBackToTheLastCommitEachTimeAHolderDies) {
  const auto value = Shared<int>::create("value", 1);
  const auto scribble = [&] {
    auto guard = value.lock();
    EXPECT_EQ(*guard, 1);
    *guard = -1;
    return guard;
  };
  keeping(scribble).kill();
  Child second = keeping(scribble);
  Child reader = blocked(value, [&] { EXPECT_EQ(*value.lock(), 1); });
  second.kill();
  EXPECT_EQ(reader.wait(), 0);
  keeping([&] {
    auto guard = value.lock();
    *guard = 2;
    guard.unlock();
    guard.lock();
    *guard = -2;
    return guard;
  }).kill();
  EXPECT_EQ(*value.lock(), 2);
}

TEST_F(SharedValues, OfTheLargestSizeGoBackWhole) {
  using Block = std::array<char, max_shared_bytes>;
  const auto first = std::make_unique<Block>();
  first->fill('a');
  const auto value = Shared<Block>::create("value", *first);
  keeping([&] {
    auto guard = value.lock();
    guard->fill('b');
    return guard;
  }).kill();
  EXPECT_TRUE(*value.lock() == *first);
}

TEST_F(SharedValues, GoBackWhenAnExceptionDestroysTheGuardButNotWhenItWasAlreadyInFlight) {
  const auto value = Shared<int>::create("value", 1);
  const auto update_and_throw = [&] {
    // Its deleter runs while the exception unwinds, after the guard is gone.
    const std::shared_ptr<void> cleanup(nullptr, [&](void*) { *value.lock() += 10; });
    const auto guard = value.lock();
    *guard = -1;
    throw std::range_error("half way");
  };
  EXPECT_THROW(update_and_throw(), std::range_error);
  EXPECT_EQ(*value.lock(), 11);
}

TEST_F(SharedValues, RefuseAnotherSizeOrAlignment) {
  struct alignas(max_shared_alignment) Page {
    char first;
  };
  using Bytes = std::array<char, sizeof(Page)>;
  const auto page = Shared<Page>::create("page", {'p'});
  EXPECT_ERRC(wrong_kind, Shared<Bytes>::open("page"));
  EXPECT_ERRC(wrong_kind, Shared<char>::open_or_create("page"));
  const auto guard = Shared<Page>::open("page").lock();
  EXPECT_EQ(guard->first, 'p');
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&*guard) % alignof(Page), 0U);
}

TEST_F(SharedValues, AGuardRefusesMisuseAndMovesWithItsLock) {
  const auto value = Shared<int>::create("value", 1);
  auto guard = value.lock();
  const int* address = &*guard;
  EXPECT_THROW(guard.lock(), Error);
  guard.unlock();
  EXPECT_FALSE(guard.owns_lock());
  EXPECT_ERRC(not_owner, *guard);
  EXPECT_ERRC(not_owner, guard.unlock());
  guard.lock();
  EXPECT_EQ(&*guard, address);
  auto moved = std::move(guard);
  *moved = 2;
  moved = Shared<int>::create("other", 9).lock();
  EXPECT_EQ(*moved, 9);
  EXPECT_EQ(*value.lock(), 2);
}

}  // namespace
}  // namespace convene::test
