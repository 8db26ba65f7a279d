#include <poll.h>

#include "tests/c/fixture.hpp"

namespace convene::test {
namespace {

class CPollerTest : public InTempDir {
 protected:
  void SetUp() override { ASSERT_OK(convene_poller_create(poller.out())); }

  static void note(void* test, const convene_result* result) {
    static_cast<CPollerTest*>(test)->results.push_back(*result);
  }

  /// Runs the loop until one more wait has ended.
  convene_result next() {
    pollfd events{.fd = -1, .events = POLLIN, .revents = 0};
    EXPECT_OK(convene_poller_fd(poller, &events.fd));
    std::size_t count = 0;
    const bool ended = eventually([&] {
      if (poll(&events, 1, 100) == 1) {
        EXPECT_OK(convene_poller_dispatch(poller, &count));
      }
      return count > 0;
    });
    if (!ended) throw std::runtime_error("no wait ended");
    EXPECT_EQ(count, 1U);
    return results.back();
  }

  CPoller poller;
  std::vector<convene_result> results;
  convene_pending pending = 0;
};

TEST_F(CPollerTest, AGroupWaitEndsWithTheReportOrATimeoutOrNotAtAll) {
  CGroup group;
  ASSERT_OK(convene_group_create("g", 1, nullptr, group.out()));
  const auto same = WaitGroup::open("g");
  ASSERT_OK(convene_poller_wait_group(poller, group, &briefly, note, this, nullptr));
  EXPECT_CODE(TIMED_OUT, "\"g\"", next().code);

  CStop stop;
  ASSERT_OK(convene_stop_create(stop.out()));
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.stop = stop;
  ASSERT_OK(convene_poller_wait_group(poller, group, &how, note, this, nullptr));
  ASSERT_OK(convene_stop_request(stop));
  EXPECT_CODE(CANCELLED, "\"g\"", next().code);

  how.stop = nullptr;
  how.fail_fast = 1;
  ASSERT_OK(convene_poller_wait_group(poller, group, &how, note, this, &pending));
  ASSERT_OK(convene_poller_cancel(poller, pending));
  ASSERT_OK(convene_poller_wait_group(poller, group, &how, note, this, &pending));
  group.out();  // The wait needs no handle.
  const pid_t dead = die_holding([&] { return same.start("worker"); });
  EXPECT_THAT(next(), FieldsAre(pending, CONVENE_E_TASK_FAILED, 0U, nullptr, nullptr, nullptr, nullptr));
  ASSERT_EQ(convene_error_last()->failures.length, 1U);
  EXPECT_EQ(convene_error_last()->failures.items[0].pid, dead);
  EXPECT_OK(convene_poller_cancel(poller, pending));
  EXPECT_EQ(results.size(), 3U);
}

TEST_F(CPollerTest, TasksAndPermitsAreHandedToTheCallback) {
  CGroup group;
  CSemaphore semaphore;
  ASSERT_OK(convene_group_create("g", 1, nullptr, group.out()));
  ASSERT_OK(convene_poller_start(poller, group, "started", nullptr, note, this, nullptr));
  EXPECT_OK(convene_task_fail(next().task, "why"));
  ASSERT_OK(convene_poller_claim(poller, group, "claimed", nullptr, note, this, nullptr));
  EXPECT_OK(convene_task_done(next().task));
  EXPECT_CODE(TASK_FAILED, "started", convene_group_wait(group, &only_try));

  ASSERT_OK(convene_semaphore_create("s", 1, nullptr, semaphore.out()));
  Permit first = Semaphore::open("s").acquire();
  ASSERT_OK(convene_poller_acquire(poller, semaphore, "second", nullptr, note, this, nullptr));
  first.release();
  convene_permit* const permit = next().permit;
  EXPECT_EQ(status("s").holders.at(0).label, "second");
  EXPECT_OK(convene_permit_release(permit));
}

TEST_F(CPollerTest, AMemberIsBusyUntilItsWaitEndsOrIsCancelled) {
  CBarrier barrier;
  convene_member* member = nullptr;
  ASSERT_OK(convene_barrier_create("b", 2, nullptr, barrier.out()));
  ASSERT_OK(convene_barrier_join(barrier, "c", &member));
  Member other = Barrier::open("b").join();
  ASSERT_OK(convene_poller_arrive_and_wait(poller, member, nullptr, note, this, &pending));
  EXPECT_CODE(INVALID_ARGUMENT, "a poller waits", convene_member_fail(member, ""));
  ASSERT_OK(convene_poller_cancel(poller, pending));
  for (const std::uint64_t phase : {0U, 1U}) {
    ASSERT_OK(convene_poller_arrive_and_wait(poller, member, nullptr, note, this, &pending));
    other.arrive_and_wait();
    EXPECT_THAT(next(), FieldsAre(pending, 0, phase, _, _, _, _));
  }
  const auto leave = [](void* leaving, const convene_result* /*result*/) {
    EXPECT_OK(convene_member_arrive_and_drop(static_cast<convene_member*>(leaving)));
  };
  ASSERT_OK(convene_poller_arrive_and_wait(poller, member, nullptr, leave, member, nullptr));
  other.arrive_and_wait();
  next();
  EXPECT_EQ(other.arrive_and_wait(), 3U);
}

TEST_F(CPollerTest, TheCallbackHoldsTheLock) {
  CMutex mutex;
  CShared shared;
  ASSERT_OK(convene_mutex_create("m", nullptr, mutex.out()));
  ASSERT_OK(convene_poller_lock_mutex(poller, mutex, nullptr, note, this, nullptr));
  EXPECT_EQ(next().code, 0);
  EXPECT_OK(convene_mutex_unlock(mutex));

  ASSERT_OK(convene_shared_create("n", sizeof(int), alignof(int), nullptr, nullptr, shared.out()));
  const auto typed = Shared<int>::open("n");
  auto guard = typed.lock();
  ASSERT_OK(convene_poller_lock_shared(poller, shared, nullptr, note, this, nullptr));
  *guard = 3;
  guard.unlock();
  *static_cast<int*>(next().value) *= 2;
  EXPECT_FALSE(typed.try_lock());
  EXPECT_OK(convene_shared_commit(shared));
  EXPECT_EQ(*typed.lock(), 6);
}

TEST_F(CPollerTest, ACondWaitHearsASignalOrAPeersDeath) {
  CCond cond;
  CGroup peers;
  ASSERT_OK(convene_cond_create("c", nullptr, cond.out()));
  ASSERT_OK(convene_group_create("peers", 0, nullptr, peers.out()));
  ASSERT_OK(convene_poller_wait_cond(poller, cond, nullptr, note, this, nullptr));
  ASSERT_OK(convene_cond_signal(cond));
  EXPECT_EQ(next().code, 0);
  convene_wait_options how = CONVENE_WAIT_OPTIONS_INIT;
  how.peers = peers;
  ASSERT_OK(convene_poller_wait_cond(poller, cond, &how, note, this, nullptr));
  die_holding([] { return WaitGroup::open("peers").start("producer"); });
  EXPECT_CODE(TASK_FAILED, "producer", next().code);
}

TEST_F(CPollerTest, ACallbackMayCloseThePoller) {
  CGroup group;
  ASSERT_OK(convene_group_create("g", 0, nullptr, group.out()));
  const auto close = [](void* owner, const convene_result* /*result*/) {
    static_cast<CPoller*>(owner)->out();
  };
  ASSERT_OK(convene_poller_wait_group(poller, group, nullptr, close, &poller, nullptr));
  ASSERT_OK(convene_poller_wait_group(poller, group, nullptr, note, this, nullptr));
  std::size_t count = 0;
  EXPECT_OK(convene_poller_dispatch(poller, &count));
  EXPECT_EQ(count, 1U);
  EXPECT_THAT(results, IsEmpty());
}

}  // namespace
}  // namespace convene::test
