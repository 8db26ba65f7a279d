// What is particular to the Poller. The conformance suite runs the waits' common rules through it.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include <deque>
#include <fstream>

#include "shm/owner/fork.hpp"
#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

// What a callback was given.
struct Ending {
  int calls = 0;
  std::exception_ptr error;

  Poller::Callback callback() {
    return [this](std::exception_ptr given) {
      ++calls;
      error = std::move(given);
    };
  }
  template <class Result>
  auto callback(Result& kept) {
    return [this, &kept](std::exception_ptr given, Result result) {
      callback()(std::move(given));
      kept = std::move(result);
    };
  }
  void rethrow() const {
    if (error) std::rethrow_exception(error);
  }
};

class Polling : public InTempDir {
 protected:
  // Dispatches only when the descriptor is readable, as a loop would.
  bool run_until(const std::function<bool()>& done, std::chrono::milliseconds limit = patience) {
    for (const auto end = steady_clock::now() + limit; !done() && steady_clock::now() < end;) {
      pollfd readable{poller_.fd(), POLLIN, 0};
      if (poll(&readable, 1, 10) > 0) poller_.dispatch();
    }
    return done();
  }
  bool ends(const Ending& ending, std::chrono::milliseconds limit = patience) {
    return run_until([&] { return ending.calls > 0; }, limit);
  }
  bool succeeds(const Ending& ending) { return ends(ending) && ending.calls == 1 && !ending.error; }
  // One dispatch, which has only events to go by: a tick would hide a missing ring.
  void dispatch_if_readable() {
    pollfd readable{poller_.fd(), POLLIN, 0};
    if (poll(&readable, 1, 0) > 0) poller_.dispatch();
  }

  Poller poller_;
  Ending first_;
  Ending second_;
};

TEST_F(Polling, CallbacksRunOnlyInsideDispatchEvenForAWaitThatIsOver) {
  const auto group = WaitGroup::create();
  const Pending pending = poller_.wait(group, first_.callback());
  EXPECT_EQ(first_.calls, 0);
  group.add(1);
  dispatch_if_readable();
  EXPECT_EQ(first_.calls, 1);
  EXPECT_FALSE(first_.error);
}

TEST_F(Polling, SeesAZeroThatThisProcessMadeAndReusedAtOnce) {
  const auto group = WaitGroup::create("", 1);
  const Pending pending = poller_.wait(group, first_.callback());
  EXPECT_EQ(group.status().waiters, 1);
  group.done();
  group.add(1);
  dispatch_if_readable();
  EXPECT_EQ(first_.calls, 1);
  EXPECT_FALSE(first_.error);
  EXPECT_EQ(group.status().waiters, 0);
}

TEST_F(Polling, ReportsASpawnedChildWithItsSignal) {
  const auto group = WaitGroup::create();
  const pid_t child = group.spawn(hang, "worker");
  const Pending pending = poller_.wait(group, first_.callback());
  kill(child, SIGKILL);
  ASSERT_TRUE(ends(first_));
  EXPECT_THAT(failures_of([&] { first_.rethrow(); }), ElementsAre(lost(child, "worker", "SIGKILL")));
  EXPECT_EQ(waitpid(child, nullptr, WNOHANG), -1);
}

TEST_F(Polling, AFailFastWaitEndsBehindOneThatGoesOn) {
  const auto group = WaitGroup::create();
  Task running = group.start();
  const Pending plain = poller_.wait(group, first_.callback());
  const Pending fast = poller_.wait(group, second_.callback(), {.fail_fast = true});
  group.start().fail("the reason");
  dispatch_if_readable();
  EXPECT_EQ(first_.calls, 0);
  EXPECT_ERRC(task_failed, second_.rethrow());
  running.done();
  dispatch_if_readable();
  EXPECT_ERRC(task_failed, first_.rethrow());
}

TEST_F(Polling, ATimeoutSaysWhoIsMissing) {
  const auto group = WaitGroup::create("boot", {"db", "web"});
  const Task web = group.claim("web");
  const Pending pending = poller_.wait(group, first_.callback(), {.timeout = 20ms});
  ASSERT_TRUE(ends(first_));
  EXPECT_TRUE(throws(Errc::timed_out, [&] { first_.rethrow(); }, {"missing: \"db\"", "\"web\" (pid"}));
}

TEST_F(Polling, AStopRequestFromAnotherThreadCancels) {
  const auto group = WaitGroup::create("", 1);
  std::stop_source stop;
  const Pending pending = poller_.wait(group, first_.callback(), {.stop = stop.get_token()});
  std::jthread([&] { stop.request_stop(); }).join();
  dispatch_if_readable();
  EXPECT_ERRC(cancelled, first_.rethrow());
}

TEST_F(Polling, RemovingOrDeletingTheObjectEndsItsWaits) {
  const auto removed = WaitGroup::create("removed", 1);
  const auto deleted = Cond::create("deleted");
  const Pending one = poller_.wait(removed, first_.callback());
  const Pending other = poller_.wait(deleted, second_.callback());
  remove("removed");
  fs::remove(dir() / "deleted");
  dispatch_if_readable();
  EXPECT_ERRC(removed, first_.rethrow());
  EXPECT_ERRC(removed, second_.rethrow());
}

TEST_F(Polling, AnErrorAtTheBeginningGoesToTheCallback) {
  const auto group = WaitGroup::create("g");
  Task task;
  const Pending pending = poller_.claim(group, "", first_.callback(task));
  ASSERT_TRUE(ends(first_));
  EXPECT_ERRC(nothing_to_claim, first_.rethrow());
  EXPECT_ERRC(invalid_argument, poller_.wait(group, nullptr));
}

TEST_F(Polling, SignalsGoInOrderAndACancelledWaitPassesItsSignalOn) {
  const auto cond = Cond::create();
  Ending third;
  Pending one = poller_.wait(cond, first_.callback());
  const Pending two = poller_.wait(cond, second_.callback());
  const Pending three = poller_.wait(cond, third.callback());
  cond.signal();
  one.cancel();
  dispatch_if_readable();
  EXPECT_EQ(std::tuple(first_.calls, second_.calls, third.calls), std::tuple(0, 1, 0));
  cond.broadcast();
  dispatch_if_readable();
  EXPECT_EQ(third.calls, 1);
}

TEST_F(Polling, ACondWaitHearsOfItsPeersDeath) {
  const auto cond = Cond::create();
  const auto peers = WaitGroup::create();
  Child producer = keeping([&] { return peers.start("producer"); });
  const Pending pending = poller_.wait(cond, peers, first_.callback());
  producer.kill();
  ASSERT_TRUE(ends(first_));
  EXPECT_THAT(failures_of([&] { first_.rethrow(); }), ElementsAre(lost(producer.pid(), "producer")));
}

TEST_F(Polling, ACancelledWaitTakesNoPermitThoughOneWasFree) {
  const auto semaphore = Semaphore::create("", 1);
  Permit held = semaphore.acquire();
  Permit mine;
  Pending one = poller_.acquire(semaphore, "one", first_.callback(mine));
  const Pending two = poller_.acquire(semaphore, "two", second_.callback(mine));
  dispatch_if_readable();
  held.release();
  one.cancel();
  dispatch_if_readable();
  EXPECT_EQ(std::tuple(first_.calls, second_.calls), std::tuple(0, 1));
  EXPECT_GT(mine.token(), held.token());
  EXPECT_THAT(semaphore.status().holders, ElementsAre(testing::Field(&Holder::label, "two")));
}

TEST_F(Polling, AMutexIsHeldInTheCallbackAndADeadHolderIsNamed) {
  const auto mutex = Mutex::create();
  mutex.lock();
  const Pending one = poller_.lock(mutex, first_.callback());
  dispatch_if_readable();
  mutex.unlock();
  dispatch_if_readable();
  ASSERT_EQ(first_.calls, 1);
  EXPECT_FALSE(mutex.try_lock());
  mutex.unlock();

  Child holder = keeping([&] { return std::unique_lock(mutex); });
  const Pending two = poller_.lock(mutex, second_.callback());
  holder.kill();
  ASSERT_TRUE(ends(second_));
  EXPECT_TRUE(throws(Errc::owner_died, [&] { second_.rethrow(); }, {std::to_string(holder.pid())}));
}

TEST_F(Polling, ALoopThatDoesNotDispatchKeepsNoSleeperFromALock) {
  const auto mutex = Mutex::create();
  mutex.lock();
  const Pending pending = poller_.lock(mutex, first_.callback());
  Child locker = blocked(mutex, [&] { const std::lock_guard lock(mutex); });
  mutex.unlock();
  EXPECT_EQ(locker.wait(), 0);
}

TEST_F(Polling, AValueIsRolledBackAfterItsHoldersDeath) {
  const auto value = Shared<int>::create("", 7);
  Child holder = keeping([&] {
    auto guard = value.lock();
    *guard = 8;
    return guard;
  });
  std::optional<Shared<int>::Guard> guard;
  const Pending pending = poller_.lock(value, first_.callback(guard));
  holder.kill();
  ASSERT_TRUE(succeeds(first_));
  ASSERT_TRUE(guard);
  EXPECT_EQ((**guard)++, 7);
  guard.reset();
  EXPECT_EQ(*value.lock(), 8);
}

TEST_F(Polling, OneThreadCanBeEveryMemberOfABarrier) {
  const auto barrier = Barrier::create("", 2);
  Member left = barrier.join();
  Member right = barrier.join();
  for (std::uint64_t phase = 0; phase < 100; ++phase) {
    std::array<std::uint64_t, 2> seen{};
    const Pending one = poller_.arrive_and_wait(left, first_.callback(seen[0]));
    const Pending two = poller_.arrive_and_wait(right, second_.callback(seen[1]));
    dispatch_if_readable();
    ASSERT_EQ(first_.calls + second_.calls, 2 * (phase + 1));
    EXPECT_THAT(seen, ElementsAre(phase, phase));
  }
}

TEST_F(Polling, AWaitThatACallbackBeginsEndsInALaterDispatch) {
  const auto group = WaitGroup::create();
  const auto semaphore = Semaphore::create("", 1);
  Pending waiting;
  Pending acquiring;
  const Poller::Callback wait = [&](const std::exception_ptr&) { waiting = poller_.wait(group, wait); };
  const Poller::CallbackWith<Permit> acquire = [&](const std::exception_ptr&, Permit) {
    acquiring = poller_.acquire(semaphore, "", acquire);
  };
  wait(nullptr);
  acquire(nullptr, {});
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(poller_.dispatch(), 2U);
}

TEST_F(Polling, AfterACallbackThrowsAnEdgeTriggeredLoopStillGetsTheRest) {
  const auto group = WaitGroup::create("", 1);
  const int loop = epoll_create1(EPOLL_CLOEXEC);
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {}};
  ASSERT_EQ(epoll_ctl(loop, EPOLL_CTL_ADD, poller_.fd(), &event), 0);
  const Pending one =
      poller_.wait(group, [](const std::exception_ptr&) { throw std::runtime_error("oops"); });
  const Pending two = poller_.wait(group, second_.callback());
  group.done();
  ASSERT_EQ(epoll_wait(loop, &event, 1, 0), 1);
  EXPECT_THROW(poller_.dispatch(), std::runtime_error);
  ASSERT_EQ(epoll_wait(loop, &event, 1, 0), 1);
  EXPECT_EQ(poller_.dispatch(), 1U);
  close(loop);
}

TEST_F(Polling, ACallbackMayDestroyThePoller) {
  const auto group = WaitGroup::create();
  auto own = std::make_unique<Poller>();
  const Pending one = own->wait(group, [&](const std::exception_ptr&) { own.reset(); });
  const Pending two = own->wait(group, second_.callback());
  EXPECT_EQ(own->dispatch(), 1U);
  EXPECT_EQ(second_.calls, 0);
}

TEST_F(Polling, AWaitKeepsItsObjectOpenOnlyUntilItEnds) {
  Pending pending = poller_.wait(WaitGroup::create("g", 1), first_.callback());
  EXPECT_EQ(status("g").waiters, 1);
  pending.cancel();
  EXPECT_ERRC(not_found, status("g"));
}

TEST_F(Polling, AForkedChildHasNoneOfTheParentsWaitsAndCanBeginItsOwn) {
  const auto group = WaitGroup::create("", 1);
  const int descriptor = poller_.fd();
  Pending parents = poller_.wait(group, first_.callback());
  in_child([&] {
    const Pending own = poller_.wait(group, second_.callback());
    parents.cancel();
    EXPECT_EQ(poller_.fd(), descriptor);
    EXPECT_EQ(group.status().waiters, 2);
    group.done();
    EXPECT_TRUE(succeeds(second_));
    EXPECT_EQ(first_.calls, 0);
  });
  dispatch_if_readable();
  EXPECT_EQ(first_.calls, 1);
}

TEST_F(Polling, AChildThatACallbackForksCanRunItsOwnLoop) {
  const auto group = WaitGroup::create("", 1);
  const Pending forking = poller_.wait(group, [&](const std::exception_ptr&) {
    in_child([&] {
      const Pending own = poller_.wait(WaitGroup::create(), second_.callback());
      EXPECT_TRUE(succeeds(second_));
      EXPECT_EQ(first_.calls, 0);
    });
  });
  const Pending parents = poller_.wait(group, first_.callback());
  group.done();
  EXPECT_TRUE(succeeds(first_));
}

TEST_F(Polling, AChildThatReturnsFromACallbackRunsNoOtherOfTheParents) {
  in_child([&] {
    const auto group = WaitGroup::create("", 1);
    pid_t child = -1;
    const Pending forking = poller_.wait(group, [&](const std::exception_ptr&) { child = fork(); });
    const Pending parents = poller_.wait(group, first_.callback());
    group.done();
    const std::size_t finished = poller_.dispatch();
    if (child == 0) _exit(finished == 1 && poller_.dispatch() == 0 && first_.calls == 0 ? 0 : 1);
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(first_.calls, 1);
  });
}

TEST_F(Polling, AChildDoesNotWaitForAStopRequestThatWasUnderWayAtTheFork) {
  const auto group = WaitGroup::create("", 1);
  std::stop_source stop;
  const Pending pending = poller_.wait(group, first_.callback(), {.stop = stop.get_token()});
  std::jthread stopping;
  {
    const shm::ForkGuard guard;  // Holds the request up, as the fork itself does for a moment.
    stopping = std::jthread([&] { stop.request_stop(); });
    ASSERT_TRUE(eventually([&] { return stop.stop_requested(); }));
    in_child([&] { EXPECT_EQ(poller_.dispatch(), 0); });
  }
  ASSERT_TRUE(ends(first_));
  EXPECT_ERRC(cancelled, first_.rethrow());
}

TEST_F(Polling, ACallbackThatKeepsTryingDelaysNoOtherTimeout) {
  const auto group = WaitGroup::create("", 1);
  Pending trying;
  Poller::Callback try_again = [&](const std::exception_ptr&) {
    trying = poller_.wait(group, try_again, {.timeout = 0s});
  };
  try_again(nullptr);
  const Pending timed = poller_.wait(group, first_.callback(), {.timeout = 1ms});
  ASSERT_TRUE(ends(first_));
  EXPECT_ERRC(timed_out, first_.rethrow());
}

TEST_F(Polling, TenThousandWaitsEndOneByOne) {
  const auto cond = Cond::create();
  std::deque<Pending> all;
  for (int i = 0; i < 10'000; ++i) all.push_back(poller_.wait(cond, first_.callback()));
  for (int i = 1; i <= 10'000; ++i) {
    cond.signal();
    dispatch_if_readable();
    ASSERT_EQ(first_.calls, i);
  }
}

// A user namespace has a limit of its own, so nobody else runs short.
TEST_F(Polling, WaitsEndWhenNoInotifyInstanceOrWatchIsLeft) {
  SKIP_UNLESS_ROOT();
  for (const std::string limit : {"max_inotify_instances", "max_inotify_watches"}) {
    const auto group = WaitGroup::create();
    const auto semaphore = Semaphore::create("", 1);
    in_child([&] {
      ASSERT_EQ(unshare(CLONE_NEWUSER), 0);
      ASSERT_TRUE(std::ofstream("/proc/sys/user/" + limit) << 0 << std::flush);
      Child worker = keeping([&] { return std::pair(group.start("worker"), semaphore.acquire()); });
      Permit permit;
      const Pending for_group = poller_.wait(group, first_.callback());
      const Pending for_permit = poller_.acquire(semaphore, "", second_.callback(permit));
      EXPECT_FALSE(ends(first_, a_while));
      worker.kill();
      ASSERT_TRUE(ends(first_)) << limit;
      EXPECT_THAT(failures_of([&] { first_.rethrow(); }), ElementsAre(lost(worker.pid(), "worker")));
      EXPECT_TRUE(succeeds(second_)) << limit;
    });
  }
}

TEST_F(Polling, AWaitUntilFailureOutlastsZerosAndIsToldAtOnce) {
  const auto group = WaitGroup::create();
  EXPECT_FALSE(group.wait_for(0s, {.until_failure = true}));
  const Pending pending = poller_.wait(group, first_.callback(), {.until_failure = true});
  group.start("first").done();
  group.wait();
  EXPECT_FALSE(ends(first_, a_while));
  group.start("second").fail("the reason");
  dispatch_if_readable();
  EXPECT_ERRC(task_failed, first_.rethrow());
  EXPECT_ERRC(task_failed, group.wait({.until_failure = true}));
}

TEST_F(Polling, TheWaitsThatOneFailureEndsShareItsException) {
  const auto group = WaitGroup::create();
  Task task = group.start();
  const Pending one = poller_.wait(group, first_.callback());
  const Pending other = poller_.wait(group, second_.callback());
  task.fail("the reason");
  ASSERT_TRUE(ends(first_) && ends(second_));
  EXPECT_ERRC(task_failed, first_.rethrow());
  EXPECT_EQ(first_.error, second_.error);
}

TEST_F(Polling, ALockerThatSleepsIsNotLostInACrowdThatIsNotDispatched) {
  const auto mutex = Mutex::create();
  mutex.lock();
  std::vector<Pending> crowd(300);
  for (Pending& pending : crowd) pending = poller_.lock(mutex, first_.callback());
  Child sleeper = blocked(mutex, [&] { const std::scoped_lock locked(mutex); });
  mutex.unlock();
  EXPECT_EQ(sleeper.wait(), 0);
}

TEST_F(Polling, AWaitThatSaysItWasCancelledTakesNothing) {
  const auto group = WaitGroup::create("", 1, {.limit = 1});
  const auto cond = Cond::create();
  Task running = group.start();
  Task claimed;
  Ending next_in_line;
  bool cancelled = false;
  const PollOptions how{.cancelled = [&] { return cancelled; }};
  const Pending for_room = poller_.claim(group, "", first_.callback(claimed), how);
  const Pending for_signal = poller_.wait(cond, second_.callback(), how);
  const Pending behind = poller_.wait(cond, next_in_line.callback());
  dispatch_if_readable();
  cancelled = true;
  running.done();
  cond.signal();
  ASSERT_TRUE(ends(first_) && succeeds(next_in_line));
  EXPECT_ERRC(cancelled, first_.rethrow());
  EXPECT_ERRC(cancelled, second_.rethrow());
  EXPECT_EQ(group.status().unclaimed, 1);
}

}  // namespace
}  // namespace convene::test
