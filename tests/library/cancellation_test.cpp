// `pthread_cancel` and `pthread_exit`, inside calls and while a thread holds something.

#include <pthread.h>

#include <map>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

// Runs `body` on a thread with a cancellation pending, so that its first cancellation point acts on it.
// Returns whether `body` got to its end.
bool survives_cancellation(const std::function<void()>& body) {
  bool finished = false;
  std::thread([&] {
    ::pthread_cancel(::pthread_self());
    body();
    finished = true;
    ::pthread_testcancel();
    std::abort();  // The call has left cancellation turned off.
  }).join();
  return finished;
}

// Cancels a thread once `wait` has blocked on `object`.
void cancel_blocked(const detail::Handle& object, const std::function<void()>& wait) {
  std::thread waiter(wait);
  EXPECT_TRUE(eventually([&] { return object.status().waiters == 1; }));
  ::pthread_cancel(waiter.native_handle());
  waiter.join();
  EXPECT_EQ(object.status().waiters, 0);
}

// The two ways in which a thread unwinds without an exception.
void exit_thread() { ::pthread_exit(nullptr); }
void cancel_thread() {
  ::pthread_cancel(::pthread_self());
  ::pthread_testcancel();
}

struct AtExit {
  std::function<void()> action;
  ~AtExit() { action(); }
};

using Cancellation = InTempDir;

TEST_F(Cancellation, IsPutOffByEveryCallThatDoesNotSleep) {
  const auto group = WaitGroup::create("group");
  const auto cond = Cond::create("cond");
  const auto value = Shared<int>::create("value");
  const auto mutex = Mutex::create("mutex");
  const Child other = keeping([&] { return std::pair(group.start("other"), std::unique_lock(mutex)); });
  const std::map<std::string, std::function<void()>> calls{
      {"create", [] { Shared<int>::create(); }},
      {"create twice", [] { EXPECT_ERRC(already_exists, WaitGroup::create("group")); }},
      {"open", [] { WaitGroup::open("group"); }},
      {"open_or_create", [] { WaitGroup::open_or_create("new"); }},
      {"remove", [] { convene::remove("new"); }},
      {"status", [&] { static_cast<void>(group.status()); }},
      {"list", [] { list(); }},
      {"collect_garbage", [] { collect_garbage(); }},
      {"start", [&] { group.start("task").fail("the reason"); }},
      {"failed", [&] { static_cast<void>(group.failed()); }},
      {"clear_failures", [&] { group.clear_failures(); }},
      {"go", [&] { group.go([] {}); }},
      {"spawn", [&] { group.spawn([] { ::pthread_testcancel(); }); }},
      {"exec", [&] { group.exec({"true"}, {.label = "exec"}); }},
      {"signal", [&] { cond.signal(); }},
      {"lock", [&] { ++*value.lock(); }},
      {"try_lock", [&] { static_cast<void>(mutex.try_lock()); }},
  };
  for (const auto& [name, call] : calls) EXPECT_TRUE(survives_cancellation(call)) << name;
  EXPECT_TRUE(eventually([&] { return group.status().count == 1; }));
  EXPECT_THAT(group.status().failures, ElementsAre(testing::Field(&Failure::label, "task")));
  EXPECT_EQ(*value.lock(), 1);
}

TEST_F(Cancellation, AtAnyMomentOfTimedWaitsAbortsNothingAndLeaksNoWaiter) {
  const auto group = WaitGroup::create();
  const pid_t child = group.spawn([] { hang(); });
  for (int round = 0; round < 200; ++round) {
    std::thread poller([&] {
      for (int poll = 0; poll < 1'000'000; ++poll) {
        EXPECT_FALSE(group.wait_for(std::chrono::microseconds(poll % 2 * 20)));
        ::pthread_testcancel();
      }
    });
    std::this_thread::sleep_for(std::chrono::microseconds(round));
    ::pthread_cancel(poller.native_handle());
    poller.join();
  }
  EXPECT_EQ(group.status().waiters, 0);
  ::kill(child, SIGKILL);
  EXPECT_THAT(reported_by(group), ElementsAre(lost(child, "", "SIGKILL")));
}

TEST_F(Cancellation, EndsEveryBlockedCallEvenInsideAnExceptionHandler) {
  const auto group = WaitGroup::create("", 1);
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  const auto cond = Cond::create();
  const Child holder = keeping([&] { return std::pair(std::unique_lock(mutex), value.lock()); });
  const auto in_handler = [](const std::function<void()>& wait) {
    return [wait] {
      try {
        throw std::runtime_error("earlier");
      } catch (const std::exception&) {
        wait();
      }
    };
  };
  cancel_blocked(group, in_handler([&] { group.wait(); }));
  cancel_blocked(mutex, in_handler([&] { mutex.lock(); }));
  cancel_blocked(mutex, in_handler([&] { mutex.repair([] {}); }));
  cancel_blocked(value, in_handler([&] { static_cast<void>(value.lock()); }));
  std::mutex plain;
  cancel_blocked(cond, in_handler([&] {
                   const std::lock_guard lock(plain);
                   cond.wait(plain);
                 }));
  EXPECT_FALSE(survives_cancellation([] { WaitGroup::open("missing", {.appear_timeout = patience}); }));
}

TEST_F(Cancellation, InACondWaitKeepsWhatTheWaitCommittedAndLeavesTheLockSound) {
  const auto cond = Cond::create();
  const auto value = Shared<int>::create();
  const auto mutex = Mutex::create();
  cancel_blocked(cond, [&] {
    auto guard = value.lock();
    *guard = 7;
    cond.wait(guard);
  });
  EXPECT_EQ(*value.lock(), 7);
  cancel_blocked(cond, [&] {
    const std::lock_guard lock(mutex);
    cond.wait(mutex);
  });
  EXPECT_TRUE(std::unique_lock(mutex, std::try_to_lock).owns_lock());
}

TEST_F(Cancellation, WaitsUntilASignalledWaiterHasItsLockAgain) {
  const auto cond = Cond::create();
  const auto mutex = Mutex::create();
  bool returned = false;
  std::thread waiter([&] {
    const std::lock_guard lock(mutex);
    cond.wait(mutex);
    returned = true;
  });
  EXPECT_TRUE(eventually([&] { return cond.waiters() == 1; }));
  mutex.lock();
  cond.signal();
  EXPECT_TRUE(eventually([&] { return mutex.status().waiters == 1; }));
  ::pthread_cancel(waiter.native_handle());
  mutex.unlock();
  waiter.join();
  EXPECT_TRUE(returned);
}

class ThreadEnd : public InTempDir, public testing::WithParamInterface<void (*)()> {};

INSTANTIATE_TEST_SUITE_P(Cancellation, ThreadEnd, testing::Values(exit_thread, cancel_thread));

TEST_P(ThreadEnd, RollsAValueBackButNotAnUpdateByADestructor) {
  const auto value = Shared<int>::create("", 1);
  std::thread([&] {
    const AtExit count{[&] { *value.lock() += 10; }};
    auto guard = value.lock();
    *guard = 2;
    GetParam()();
  }).join();
  EXPECT_EQ(*value.lock(), 11);
}

TEST_P(ThreadEnd, LeavesAMutexInNeedOfRepairButNotOneThatADestructorTakes) {
  const auto held = Mutex::create();
  const auto taken_later = Mutex::create();
  std::thread([&] {
    const AtExit tidy{[&] { const std::lock_guard lock(taken_later); }};
    const std::lock_guard lock(held);
    GetParam()();
  }).join();
  EXPECT_TRUE(std::unique_lock(taken_later, std::try_to_lock).owns_lock());
  EXPECT_TRUE(throws(Errc::owner_died, [&] { held.lock(); }, {std::to_string(::getpid())}));
  std::thread([&] { held.repair(GetParam()); }).join();
  EXPECT_TRUE(held.repair([] {}));
  EXPECT_TRUE(std::unique_lock(held, std::try_to_lock).owns_lock());
}

TEST_P(ThreadEnd, FailsItsTask) {
  const auto group = WaitGroup::create();
  std::thread([&] {
    const Task task = group.start("start");
    GetParam()();
  }).join();
  group.go(GetParam(), "go");
  const auto failed = [](const std::string& label) {
    return failure_is(_, label, HasSubstr("thread was cancelled or exited"), false, "");
  };
  group.spawn(exit_thread, "spawn");
  EXPECT_THAT(reported_by(group), UnorderedElementsAre(failed("start"), failed("go"), failed("spawn")));
}

}  // namespace
}  // namespace convene::test
