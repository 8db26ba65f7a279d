// Threads that share handles. Nothing here forks, and the plain variables are for ThreadSanitizer to watch.

#include <array>
#include <future>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) threads.emplace_back(body, i);
}

using ThreadsOnAGroup = InTempDir;

TEST_F(ThreadsOnAGroup, SeeWhatTasksWroteOnceTheWaitReturns) {
  const auto group = WaitGroup::create();
  std::array<int, 4> written{};
  for (int round = 1; round <= 200; ++round) {
    for (int& cell : written) group.go([&cell, round] { cell = round; });
    ASSERT_TRUE(group.wait_for(patience));
    ASSERT_THAT(written, testing::Each(round));
  }
}

TEST_F(ThreadsOnAGroup, KeepTheCountExactThroughEveryVerb) {
  const auto group = WaitGroup::create("group", 1);
  on_threads(4, [&](int) {
    for (int i = 0; i < 2000; ++i) {
      Task task = group.start(i % 2 == 0 ? "" : "labelled");
      group.add(2);
      group.claim().done();
      group.done();
      if (i % 100 == 0) {
        EXPECT_GE(WaitGroup::open("group").status().count, 2);
        EXPECT_FALSE(group.wait_for(10us));
      }
      task.done();
    }
  });
  const Status after = group.status();
  EXPECT_EQ(after.count, 1);
  EXPECT_THAT(after.holders, IsEmpty());
  EXPECT_FALSE(group.failed());
}

TEST_F(ThreadsOnAGroup, LoseNoTaskWhenTheThreadThatStartedItEnds) {
  const auto group = WaitGroup::create("group");
  Task task = std::async(std::launch::async, [] { return WaitGroup::open("group").start(); }).get();
  EXPECT_FALSE(group.wait_for(a_while));
  task.done();
  EXPECT_THAT(reported_by(group), IsEmpty());
}

TEST_F(ThreadsOnAGroup, AreOnlyTheCallersOwn) {
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  const auto before = threads();
  const auto group = WaitGroup::create();
  Task task = group.start();
  EXPECT_FALSE(group.wait_for(20ms));
  EXPECT_LE(threads(), before);
  task.done();
}

using ThreadsOnALock = InTempDir;

TEST_F(ThreadsOnALock, ExcludeEachOther) {
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  int total = 0;
  on_threads(4, [&](int) {
    for (int i = 0; i < 5000; ++i) {
      ++*value.lock();
      const std::lock_guard lock(mutex);
      ++total;
    }
  });
  EXPECT_EQ(total, 20'000);
  EXPECT_EQ(*value.lock(), 20'000);
}

TEST_F(ThreadsOnALock, MayUnlockWhatAnotherLocked) {
  const auto mutex = Mutex::create();
  std::thread([&] { mutex.lock(); }).join();
  EXPECT_FALSE(mutex.try_lock_for(20ms));
  mutex.unlock();
  EXPECT_TRUE(std::unique_lock(mutex, std::try_to_lock).owns_lock());
}

using ThreadsOnACond = InTempDir;

TEST_F(ThreadsOnACond, TakeTurnsUnderAnyLockable) {
  const auto cond = Cond::create();
  std::mutex mutex;
  int turn = 0;
  on_threads(2, [&](int me) {
    const std::lock_guard lock(mutex);
    for (int i = 0; i < 2000; ++i) {
      // No predicate, whose second look would cover up a lost signal.
      while (turn % 2 != me) ASSERT_EQ(cond.wait_for(mutex, patience), std::cv_status::no_timeout);
      ++turn;
      cond.signal();
    }
  });
  EXPECT_EQ(turn, 4000);
}

TEST_F(ThreadsOnACond, GetThePredicatesAnswerFromEveryTimedForm) {
  const auto cond = Cond::create();
  auto guard = Shared<int>::create().lock();
  const std::stop_source source;
  const auto soon = [] { return std::chrono::system_clock::now() + 2ms; };
  EXPECT_EQ(cond.wait_until(guard, soon()), std::cv_status::timeout);
  EXPECT_EQ(cond.wait_for(guard, -1s), std::cv_status::timeout);
  for (const bool answer : {false, true}) {
    const auto ready = [&] { return guard.owns_lock() && answer; };
    EXPECT_EQ(cond.wait_for(guard, 2ms, ready), answer);
    EXPECT_EQ(cond.wait_until(guard, soon(), ready), answer);
    EXPECT_EQ(cond.wait_for(guard, source.get_token(), 2ms, ready), answer);
    EXPECT_EQ(cond.wait_until(guard, source.get_token(), soon(), ready), answer);
  }
  EXPECT_EQ(cond.waiters(), 0U);
}

TEST_F(ThreadsOnACond, LeaveOnAStopRequestWithTheLockAndWakeNobodyElse) {
  const auto cond = Cond::create();
  const auto value = Shared<int>::create();
  std::jthread stoppable([&](const std::stop_token& stop) {
    auto guard = value.lock();
    EXPECT_FALSE(cond.wait(guard, stop, [] { return false; }));
    EXPECT_FALSE(cond.wait_for(guard, stop, forever, [] { return false; }));
    EXPECT_TRUE(cond.wait(guard, stop, [] { return true; }));
    EXPECT_TRUE(guard.owns_lock());
  });
  EXPECT_TRUE(eventually([&] { return cond.waiters() == 1; }));
  const std::jthread other([&] {
    auto guard = value.lock();
    EXPECT_EQ(cond.wait_for(guard, patience), std::cv_status::no_timeout);
    EXPECT_EQ(*guard, 1);
  });
  EXPECT_TRUE(eventually([&] { return cond.waiters() == 2; }));
  stoppable.request_stop();
  stoppable.join();
  *value.lock() = 1;
  cond.signal();
}

TEST_F(ThreadsOnACond, KeepTheLockAndLeaveTheLineWhenThePredicateThrows) {
  const auto cond = Cond::create();
  auto guard = Shared<int>::create().lock();
  int looks = 0;
  const auto throw_on_second_look = [&] { return ++looks == 2 ? throw std::range_error("no") : false; };
  EXPECT_THROW(cond.wait(guard, throw_on_second_look), std::range_error);
  EXPECT_TRUE(guard.owns_lock());
  EXPECT_EQ(cond.waiters(), 0U);
}

}  // namespace
}  // namespace convene::test
