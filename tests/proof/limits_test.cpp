// Every limit is reached, and refused beyond. The tests print time and memory at a tenth of the limit and at
// the limit, and assert nothing about them. The suite Figures only measures, and CTest leaves it out.

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <convene/convene.hpp>
#include <cstdio>
#include <ctime>
#include <thread>

#include "shm/kinds/group.hpp"
#include "shm/objects/lifetime.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {
namespace {

using Stopwatch = std::chrono::steady_clock;
using test::Child;
using test::throws;

double milliseconds_since(Stopwatch::time_point start) {
  return std::chrono::duration<double, std::milli>(Stopwatch::now() - start).count();
}

class Limits : public testing::Test {
 protected:
  /// Calls `one` `limit` times. `settle` is told how many calls there have been, and waits for their effect.
  void reach(long limit, const std::function<void()>& one,
             const std::function<void(long)>& settle = {}) const {
    const auto start = Stopwatch::now();
    long count = 0;
    for (const long mark : {limit / 10, limit}) {
      for (; count < mark; ++count) one();
      if (settle) settle(count);
      const double time = milliseconds_since(start);
      std::printf("%9ld: %9.1f ms, %7ld KiB shared\n", count, time, shared_kibibytes());
    }
  }

  static void expect_refusal(const std::function<void()>& call, std::string_view figure) {
    const auto start = Stopwatch::now();
    EXPECT_TRUE(throws(Errc::limit_reached, call, {figure}));
    std::printf("  refused: %9.1f ms\n", milliseconds_since(start));
  }

  /// A worker that posts `started_`, and holds a task until it is killed.
  [[nodiscard]] Child start_worker() const {
    return Child([&] {
      const Task task = group_.start();
      started_.post();
      test::hang();
    });
  }

  void await_waiters(long count) const {
    ASSERT_TRUE(test::eventually([&] { return group_.status().waiters == count; }));
  }

  [[nodiscard]] long shared_kibibytes() const {
    long blocks = 0;
    for (const std::string& name : directory_.files()) {
      struct stat status {};
      if (stat((directory_ / name).c_str(), &status) == 0) blocks += status.st_blocks;
    }
    return blocks / 2;
  }

  test::TempDir directory_;
  WaitGroup group_ = WaitGroup::create("g");
  test::Handshake started_;
};

TEST_F(Limits, FourThousandProcessesShareAGroupAndAreAllCountedWhenKilled) {
  std::vector<Child> workers;
  long started = 0;
  reach(
      4096, [&] { workers.push_back(start_worker()); },
      [&](long count) { started_.wait(static_cast<int>(count - std::exchange(started, count))); });
  EXPECT_EQ(group_.status().holders.size(), 4096U);
  for (const Child& worker : workers) worker.signal(SIGKILL);
  EXPECT_EQ(test::failures_of([&] { group_.wait(); }).size(), 64U);
  EXPECT_EQ(group_.status().failure_count, 4096);
}

TEST_F(Limits, LabelledTasksFillTheTableAndAFailureStillCounts) {
  Task unlabelled = group_.start();
  std::vector<Task> tasks;
  reach(65'534, [&] { tasks.push_back(group_.start("labelled")); });
  expect_refusal([&] { static_cast<void>(group_.start("one more")); }, "65535");
  EXPECT_EQ(group_.status().count, 65'535);
  unlabelled.fail("there is no room for this reason");
  tasks.back().done();
  tasks.back() = group_.start("there is room again");
  for (Task& task : tasks) task.done();
  EXPECT_ERRC(task_failed, group_.wait());
  EXPECT_EQ(group_.status().failure_count, 1);
}

TEST_F(Limits, LeasesFillTheTable) {
  const auto object = shm::open(shm::Directory::find({}), "g", shm::Object::Role::visitor);
  auto& group = shm::as<shm::Group>(*object);
  std::vector<shm::Lease> leases;
  const auto lease = [&] {
    leases.push_back(group.try_begin({.label = "w", .lease = {{"there", std::chrono::hours(1)}}})->lease());
  };
  reach(65'535, lease);
  expect_refusal(lease, "65535");
  EXPECT_EQ(group_.status().count, 65'535);
  for (const shm::Lease& held : leases) ASSERT_TRUE(group.renew(held) && group.finish(held, std::nullopt));
  group_.wait();
}

// The waits are more than the table holds. `begin(poller, callback)` begins one, for room that there is.
template <class Result, class Begin>
void expect_only_the_last_waits_to_be_refused(Begin begin) {
  constexpr int table = 65'535;
  Poller poller;
  std::vector<Pending> pending;
  pending.reserve(table + 2);
  int served = 0;
  int refused = 0;
  for (int number = 0; number < table + 2; ++number) {
    pending.push_back(begin(poller, [&, number](const std::exception_ptr& error, Result result) {
      if constexpr (std::is_same_v<Result, Task>) result.done();
      EXPECT_EQ(error ? table + refused++ : served++, number);
    }));
  }
  ASSERT_TRUE(test::eventually([&] { return poller.dispatch() == 0 && served + refused == table + 2; }));
  EXPECT_EQ(served, table);
}

TEST_F(Limits, WaitersForAPermitFillTheTableAndAreAllServed) {
  const auto semaphore = Semaphore::create("s", 1);
  expect_only_the_last_waits_to_be_refused<Permit>(
      [&](Poller& poller, auto callback) { return poller.acquire(semaphore, "w", callback); });
}

TEST_F(Limits, WaitersToStartFillTheTableAndAreAllServed) {
  const auto group = WaitGroup::create("l", 0, {.limit = 1});
  expect_only_the_last_waits_to_be_refused<Task>(
      [&](Poller& poller, auto callback) { return poller.start(group, "w", callback); });
}

TEST_F(Limits, SixteenThousandBlockedWaitersAreAllReleased) {
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, std::size_t{128} << 10);
  pthread_setattr_default_np(&small_stack);
  group_.add(1);
  std::atomic<long> released = 0;
  {
    std::vector<std::jthread> waiters;
    const auto wait = [&] { released += group_.wait_for(2 * test::patience) ? 1 : 0; };
    reach(
        16'384, [&] { waiters.emplace_back(wait); }, [&](long count) { await_waiters(count); });
    group_.done();
  }
  EXPECT_EQ(released, 16'384);
  EXPECT_EQ(group_.status().waiters, 0);
}

TEST_F(Limits, AMillionTasksRun) {
  std::vector<Task> tasks;
  reach(1'048'575, [&] { tasks.push_back(group_.start()); });
  expect_refusal([&] { static_cast<void>(group_.start()); }, "1048575");
  EXPECT_EQ(group_.status().count, 1'048'575);
  for (Task& task : tasks) task.done();
  group_.wait();
}

TEST_F(Limits, TheCountStopsAtTwoBillion) {
  group_.add(2'147'483'647);
  expect_refusal([&] { group_.add(1); }, "2147483647");
  expect_refusal([&] { static_cast<void>(group_.start()); }, "2147483647");
  group_.claim().done();
  EXPECT_EQ(group_.status().count, 2'147'483'646);
}

TEST_F(Limits, TenThousandObjectsAreInUseWithAThousandDescriptors) {
  Child user([&] {
    const rlimit descriptors{1024, 1024};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &descriptors), 0);
    std::vector<std::pair<WaitGroup, Task>> all;
    reach(10'000, [&] {
      auto group = WaitGroup::create();
      Task task = group.start();
      all.emplace_back(std::move(group), std::move(task));
    });
    for (auto& [group, task] : all) {
      task.done();
      group.wait();
    }
  });
  EXPECT_EQ(user.wait(), 0);
  EXPECT_EQ(directory_.files().size(), 1U);
}

TEST_F(Limits, SixtyFourFailuresAreKeptInFullAndTheRestCounted) {
  int number = 0;
  reach(100'000, [&] { group_.start(std::to_string(number++)).fail("the reason"); });
  const Status status = group_.status();
  EXPECT_EQ(status.failure_count, 100'000);
  ASSERT_EQ(status.failures.size(), 64U);
  EXPECT_EQ(status.failures.back(), (Failure{getpid(), "63", "the reason"}));
  EXPECT_LT(shared_kibibytes(), 128);
}

using Figures = Limits;

TEST_F(Figures, AThousandWorkersAreKilledAtOnce) {
  std::vector<Child> workers;
  workers.reserve(1000);
  while (workers.size() < 1000) workers.push_back(start_worker());
  started_.wait(1000);
  std::jthread waiter([&] { EXPECT_ERRC(task_failed, group_.wait()); });
  await_waiters(1);
  const auto start = Stopwatch::now();
  for (const Child& worker : workers) worker.signal(SIGKILL);
  waiter.join();
  std::printf("first kill to the waiter's return, without a daemon: %.1f ms\n", milliseconds_since(start));
  EXPECT_EQ(group_.status().failure_count, 1000);
}

TEST_F(Figures, AThousandWaitersAreBlocked) {
  Child worker = start_worker();
  started_.wait();
  std::vector<Child> waiters;
  waiters.reserve(1000);
  while (waiters.size() < 1000) waiters.emplace_back([&] { EXPECT_ERRC(task_failed, group_.wait()); });
  await_waiters(1000);
  const auto cpu_milliseconds = [&] {
    double sum = 0;
    for (const Child& waiter : waiters) {
      clockid_t clock = 0;
      timespec time{};
      EXPECT_TRUE(clock_getcpuclockid(waiter.pid(), &clock) == 0 && clock_gettime(clock, &time) == 0);
      sum += static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
    }
    return sum;
  };
  std::this_thread::sleep_for(std::chrono::seconds(2));
  const auto start = Stopwatch::now();
  const double before = cpu_milliseconds();
  std::this_thread::sleep_for(std::chrono::seconds(6));
  std::printf("CPU of all waiters: %.2f%% of a core\n",
              100 * (cpu_milliseconds() - before) / milliseconds_since(start));
  worker.kill();
  for (Child& waiter : waiters) EXPECT_EQ(waiter.wait(), 0);
}

}  // namespace
}  // namespace convene::proof
