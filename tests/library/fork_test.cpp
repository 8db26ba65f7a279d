// `spawn`, and what a child of a plain `fork` does and does not inherit.

#include <pthread.h>
#include <sys/wait.h>

#include <cstdio>
#include <iostream>
#include <optional>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

// Lets processes that the test cannot reap go when it ends.
class Gate {
 public:
  Gate() = default;
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  void open() const { opened_.post(); }
  void pass() const {
    opened_.wait();
    opened_.post();
  }
  // Leaves a process behind that does nothing but stay alive until the gate opens.
  void fork_bystander() const {
    if (::fork() != 0) return;
    pass();
    ::_exit(0);
  }

 private:
  Handshake opened_;
};

using Spawning = InTempDir;

TEST_F(Spawning, BufferedOutputAppearsOnce) {
  const Capture output;
  in_child([&] {
    output.take_over(STDOUT_FILENO);
    const auto group = WaitGroup::create();
    static_cast<void>(std::fputs("c ", stdout));
    std::cout << "c++ ";
    for (int i = 0; i < 3; ++i) group.spawn([] { std::cout << "child "; });
    group.wait();
    std::cout << "end";
  });
  EXPECT_EQ(output.text(), "c c++ child child child end");
}

TEST_F(Spawning, DoesNotWaitForAThreadThatReadsAStream) {
  if (address_sanitizer) return;  // Its allocator is not safe across a fork beside other threads.
  in_child([] {
    std::array<int, 2> silent{};
    must(::pipe(silent.data()));
    FILE* input = ::fdopen(silent[0], "r");
    std::thread([input] { static_cast<void>(std::fgetc(input)); }).detach();
    ASSERT_TRUE(eventually([&] { return ::ftrylockfile(input) != 0 || (::funlockfile(input), false); }));
    const auto group = WaitGroup::create();
    group.spawn([] {});
    group.wait();
    ::_exit(0);
  });
}

// The fork handler writes where another thread could: after the flush, and before the fork.
TEST_F(Spawning, AChildDoesNotRepeatWhatWasBufferedJustBeforeTheFork) {
  static FILE* log = nullptr;
  const Capture output;
  in_child([&] {
    output.take_over(STDOUT_FILENO);
    std::ios::sync_with_stdio(false);
    log = ::fdopen(::dup(STDOUT_FILENO), "w");
    const auto write_late = [] {
      std::cout << "c++ ";
      static_cast<void>(std::fputs("c ", log));
    };
    ::pthread_atfork(write_late, nullptr, nullptr);
    const auto group = WaitGroup::create();
    group.spawn([] { static_cast<void>(std::fputs("child ", log)); });
    group.wait();
    std::cout.flush();
    must(std::fclose(log));
  });
  EXPECT_EQ(output.text(), "child c++ c ");
}

TEST_F(Spawning, AChildFailsByThrowingAndIsLostByDyingOrExiting) {
  const auto group = WaitGroup::create();
  group.spawn([] {}, "fine");
  const pid_t thrower = group.spawn([] { throw std::runtime_error("no input"); }, "thrower");
  const pid_t dier = group.spawn([] { die(); }, "dier");
  const pid_t exiter = group.spawn([] { ::_exit(0); });
  EXPECT_THAT(reported_by(group), UnorderedElementsAre(failure_is(thrower, "thrower", "no input", false, ""),
                                                       lost(dier, "dier", "SIGKILL"), lost(exiter, "")));
}

TEST_F(Spawning, TheTaskIsTheChildsByTheTimeSpawnReturns) {
  const auto group = WaitGroup::create();
  for (int i = 0; i < 20; ++i) {
    const pid_t child = group.spawn([] { hang(); }, "young");
    EXPECT_THAT(group.status().holders, ElementsAre(holder(child, "young", 1)));
    ::kill(child, SIGTERM);
    ASSERT_THAT(reported_by(group), ElementsAre(lost(child, "young", "SIGTERM")));
    group.clear_failures();
  }
}

TEST_F(Spawning, TheHandleReapsItsChildrenAndNoOthers) {
  in_child([] {
    Child other([] { ::_exit(7); });
    const auto group = WaitGroup::create();
    for (int i = 0; i < 20; ++i) group.spawn([] {});
    group.wait();
    EXPECT_EQ(other.wait(), 7);
    EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG), -1) << "a child is left";
  });
}

TEST_F(Spawning, WorksInAProgramThatIgnoresSigchld) {
  in_child([] {
    static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
    const auto group = WaitGroup::create();
    group.spawn([] {});
    const pid_t dier = group.spawn([] { die(); }, "dier");
    EXPECT_THAT(reported_by(group), ElementsAre(lost(dier, "dier")));
  });
}

TEST_F(Spawning, ALivingSiblingDoesNotHideADeath) {
  const Gate gate;
  const auto group = WaitGroup::create();
  const pid_t elder = group.spawn([] { hang(); }, "elder");
  group.spawn([&] { gate.pass(); });
  ::kill(elder, SIGKILL);
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(lost(elder, "elder")));
  gate.open();
  EXPECT_EQ(reported_by(group).size(), 1U);
}

TEST_F(Spawning, AChildMaySpawnOnTheSameGroup) {
  const auto group = WaitGroup::create();
  const Counter leaves;
  for (int i = 0; i < 3; ++i) {
    group.spawn([&] {
      for (int j = 0; j < 3; ++j) group.spawn([&] { ++*leaves; });
    });
  }
  EXPECT_THAT(reported_by(group), IsEmpty());
  EXPECT_EQ(*leaves, 9);
}

// The fork handlers kill at the three steps of the hand-over.
TEST_F(Spawning, AParentKilledJustBeforeTheForkLeavesALostTask) {
  const auto group = WaitGroup::create();
  Child parent([&] {
    ::pthread_atfork(die, nullptr, nullptr);
    group.spawn([] {}, "unborn");
  });
  EXPECT_EQ(parent.wait(), killed);
  EXPECT_THAT(reported_by(group), ElementsAre(lost(parent.pid(), "unborn")));
}

TEST_F(Spawning, AParentKilledJustAfterTheForkLeavesARunningTask) {
  const Gate gate;
  const auto group = WaitGroup::create();
  Child parent([&] {
    ::pthread_atfork(nullptr, die, nullptr);
    group.spawn([&] { gate.pass(); });
  });
  EXPECT_EQ(parent.wait(), killed);
  EXPECT_FALSE(group.wait_for(a_while));
  gate.open();
  EXPECT_THAT(reported_by(group), IsEmpty());
}

TEST_F(Spawning, AChildKilledBeforeItsFirstStepIsLost) {
  in_child([] {
    const auto group = WaitGroup::create();
    ::pthread_atfork(nullptr, nullptr, die);
    const pid_t child = group.spawn([] {}, "stillborn");
    EXPECT_THAT(reported_by(group), ElementsAre(lost(child, "stillborn", "SIGKILL")));
  });
}

using Forks = InTempDir;

TEST_F(Forks, AChildsCopiesOfTasksDoNothing) {
  const auto group = WaitGroup::create();
  Task finished = group.start();
  Task failed = group.start("failed");
  Task dropped = group.start();
  in_child([&] {
    Task own = group.start();
    finished.done();
    failed.fail("by the child");
    dropped = Task();
    EXPECT_EQ(group.status().count, 4);
    own.done();
  });
  EXPECT_THAT(group.status().holders,
              UnorderedElementsAre(holder(::getpid(), "", 2), holder(::getpid(), "failed", 1)));
  for (Task* task : {&finished, &failed, &dropped}) task->done();
  EXPECT_THAT(reported_by(group), IsEmpty());
}

TEST_F(Forks, AChildsCopiesOfLocksDoNothing) {
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create("value", 1);
  std::unique_lock lock(mutex);
  std::optional guard = value.lock();
  **guard = 2;
  in_child([&] {
    EXPECT_FALSE(guard->owns_lock());
    EXPECT_ERRC(not_owner, **guard);
    guard.reset();
    lock.unlock();
    EXPECT_FALSE(mutex.try_lock());
    EXPECT_ERRC(not_owner, mutex.unlock());
  });
  EXPECT_THAT(value.status().holders, ElementsAre(testing::Field(&Holder::pid, ::getpid())));
  EXPECT_EQ(**guard, 2);
  guard.reset();
  lock.unlock();
  in_child([&] {
    EXPECT_EQ(*value.lock(), 2);
    const std::lock_guard free_now(mutex);
  });
}

TEST_F(Forks, ALivingChildDoesNotHideItsParentsDeath) {
  const Gate gate;
  const auto group = WaitGroup::create();
  const auto mutex = Mutex::create();
  Child parent = keeping([&] {
    Task task = group.start("parent");
    mutex.lock();
    gate.fork_bystander();
    return task;
  });
  parent.kill();
  EXPECT_THAT(reported_by(group), ElementsAre(lost(parent.pid(), "parent")));
  EXPECT_ERRC(owner_died, mutex.try_lock_for(patience));
}

TEST_F(Forks, DuringConcurrentOpensNeverKeepTheDeadAlive) {
  const Gate gate;
  const auto group = WaitGroup::create("group");
  Child parent = keeping([&] {
    std::vector<Task> tasks;
    const std::jthread forker([&](const std::stop_token& stop) {
      for (int i = 0; i < 100 && !stop.stop_requested(); ++i) gate.fork_bystander();
    });
    tasks.reserve(500);
    for (int i = 0; i < 500; ++i) tasks.push_back(WaitGroup::open("group").start());
    return tasks;
  });
  parent.kill();
  EXPECT_FALSE(reported_by(group).empty());
  EXPECT_EQ(group.status().count, 0);
}

TEST_F(Forks, DuringConcurrentCallsLeaveEveryHandleUsable) {
  if (address_sanitizer) GTEST_SKIP() << "the sanitizer's allocator is not safe across such a fork";
  const auto group = WaitGroup::create("group");
  const auto value = Shared<int>::create("value");
  const auto cond = Cond::create("cond");
  const auto use_everything = [&] {
    group.start("labelled").done();
    WaitGroup::open("group").start().done();
    static_cast<void>(group.status());
    auto guard = value.lock();
    cond.wait_for(guard, 10us);
    cond.broadcast();
  };
  const auto keep_using = [&](const std::stop_token& stop) {
    const auto end = steady_clock::now() + patience;
    while (!stop.stop_requested() && steady_clock::now() < end) use_everything();
  };
  {
    const std::jthread first(keep_using);
    const std::jthread second(keep_using);
    for (int i = 0; i < 50; ++i) {
      in_child(use_everything);
      group.spawn(use_everything);
    }
  }
  EXPECT_THAT(reported_by(group), IsEmpty());
}

}  // namespace
}  // namespace convene::test
