// Threads that are cancelled, and threads that cannot start.

#include <pthread.h>

#include <thread>

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

// Runs `body` on a thread that is cancelled once `ready` holds. Returns whether that ended it.
bool is_cancelled_in(const std::function<void()>& body, const std::function<bool()>& ready) {
  std::atomic<bool> returned = false;
  std::thread thread([&] {
    body();
    returned = true;
  });
  EXPECT_TRUE(eventually(ready));
  pthread_cancel(thread.native_handle());
  thread.join();
  return !returned;
}

// While this lives, a new thread asks for a stack that cannot be had.
class NoNewThreads {
 public:
  NoNewThreads() {
    pthread_getattr_default_np(&before_);
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, std::size_t{1} << 60);
    pthread_setattr_default_np(&huge);
  }
  ~NoNewThreads() { pthread_setattr_default_np(&before_); }

 private:
  pthread_attr_t before_{};
};

struct RemoteThreads : testing::Test, Server {
  remote::WaitGroup group = remote::WaitGroup::create("group", 1, options);
};

TEST_F(RemoteThreads, ACancelledWaiterLeavesAndItsTaskFails) {
  const auto hold_and_wait = [&] {
    const remote::Task task = group.claim("cancelled");
    group.wait();
  };
  EXPECT_TRUE(is_cancelled_in(hold_and_wait, [&] { return group.status().waiters == 1; }));
  EXPECT_TRUE(eventually([&] { return group.status().waiters == 0; }));
  EXPECT_TRUE(throws(Errc::task_failed, [&] { group.wait(); }, {"cancelled"}));
}

TEST_F(RemoteThreads, ACancelledThreadTakesNoSlotAndBreaksItsBarrier) {
  const auto gpus = remote::Semaphore::create("gpus", 1, options);
  const auto step = remote::Barrier::create("step", 2, options);
  remote::Permit permit = gpus.acquire();
  const auto join_and_acquire = [&] {
    const remote::Member member = step.join("cancelled");
    static_cast<void>(gpus.acquire());
  };
  EXPECT_TRUE(is_cancelled_in(join_and_acquire, [&] { return gpus.status().waiters == 1; }));
  permit.release();
  EXPECT_TRUE(gpus.try_acquire());
  EXPECT_EQ(step.status().failures.at(0).label, "cancelled");
}

TEST_F(RemoteThreads, APendingCancellationCutsNoPlainCallShort) {
  std::atomic<bool> got_through = false;
  const auto every_call = [&] {
    pthread_cancel(pthread_self());
    const auto other = remote::WaitGroup::open_or_create("other", 1, with_ttl(options, 1min));
    other.claim().done();
    static_cast<void>(other.start("dropped"));
    got_through =
        other.clear_failures().size() == 1 && remote::list(options).size() == 2;  // Drops a session.
    pthread_testcancel();
  };
  EXPECT_TRUE(is_cancelled_in(every_call, [] { return true; }));
  EXPECT_TRUE(got_through);
}

TEST_F(RemoteThreads, WaitingForANameOrADaemonCanBeCancelled) {
  options.appear_timeout = patience;
  const auto now = [] { return true; };
  EXPECT_TRUE(is_cancelled_in([&] { remote::WaitGroup::open("missing", options); }, now));
  daemon.kill();
  EXPECT_TRUE(is_cancelled_in([&] { group.add(); }, now));
  EXPECT_TRUE(is_cancelled_in([&] { group.wait(); }, now));
}

TEST_F(RemoteThreads, WithoutAThreadToRenewItNoTaskBegins) {
  const NoNewThreads none;
  EXPECT_TRUE(throws(Errc::limit_reached, [&] { group.claim().done(); }, {"group", "thread", "ulimit"}));
  EXPECT_EQ(group.status().unclaimed, 1);
  EXPECT_FALSE(group.failed());
}

TEST_F(RemoteThreads, WithoutAThreadToRunItGoFailsItsTask) {
  auto renewed = group.claim();
  const NoNewThreads none;
  EXPECT_ERRC(limit_reached, group.go([] {}, "job"));
  renewed.done();
  EXPECT_TRUE(throws(Errc::task_failed, [&] { group.wait(); }, {"job", "thread"}));
}

}  // namespace
}  // namespace convene::test
