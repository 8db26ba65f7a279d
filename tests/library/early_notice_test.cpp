// A process that has died but is not yet gone, and living ones that could be taken for such.

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/library/fixture.hpp"
#include "tests/support/slow_to_die.hpp"

namespace convene::test {
namespace {

using EarlyNotice = InTempDir;

TEST_F(EarlyNotice, EndsAFailFastWaitWhileTheTaskStaysCounted) {
  for (const bool on_first_thread : {true, false}) {
    const auto group = WaitGroup::create("", 0, {.limit = 1});
    const SlowToDie worker([&] { return group.start("large"); }, on_first_thread);
    EXPECT_FALSE(group.wait_for(a_while, {.fail_fast = true}));
    if (!on_first_thread) {
      const std::string status = "/proc/" + std::to_string(worker.pid()) + "/status";
      ASSERT_TRUE(eventually([&] { return read_file(status).find("zombie") != std::string::npos; }));
    }
    worker.kill();
    const auto report = ElementsAre(lost(worker.pid(), "large", "killed by SIGKILL"));
    EXPECT_THAT(reported_by(group, {.fail_fast = true}), report);
    EXPECT_TRUE(group.failed());

    EXPECT_FALSE(group.wait_for(a_while));
    EXPECT_FALSE(group.try_start().has_value());
    EXPECT_THAT(group.status().holders, ElementsAre(holder(worker.pid(), "large", 1)));
    EXPECT_THAT(group.status().failures, report);
    Child clearer([&] { EXPECT_THAT(group.clear_failures(), report); });
    EXPECT_FALSE(eventually([&] { return !clearer.running(); }, a_while));
    worker.let_go();
    EXPECT_EQ(clearer.wait(), 0);
    EXPECT_THAT(reported_by(group, {.fail_fast = true}), IsEmpty());
  }
}

TEST_F(EarlyNotice, ComesWhileAWorkerDumpsCore) {
  const auto group = WaitGroup::create();
  const TempDir cores;
  const Handshake started;
  Child worker([&] {
    const Task task = group.start("crash");
    fs::current_path(cores.path());
    rlimit size{};
    must(::getrlimit(RLIMIT_CORE, &size));
    size.rlim_cur = size.rlim_max;
    must(::setrlimit(RLIMIT_CORE, &size));
    // Passing over these empty pages takes the kernel seconds, and no space.
    void* empty = ::mmap(nullptr, std::size_t{256} << 30, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(empty, MAP_FAILED);
    *static_cast<char*>(empty) = 1;
    started.post();
    hang();
  });
  started.wait();
  worker.signal(SIGABRT);
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(lost(worker.pid(), "crash")));
  // AddressSanitizer turns core dumps off.
  if (!address_sanitizer) {
    EXPECT_THAT(read_file("/proc/" + std::to_string(worker.pid()) + "/status"), HasSubstr("CoreDumping:\t1"));
  }
}

TEST_F(EarlyNotice, BreaksABarrierForAllItsMembers) {
  const auto barrier = Barrier::create("", 4);
  const SlowToDie victim([&] { return barrier.join("large"); });
  std::vector<Child> others = children(3, [&](int) {
    Member me = barrier.join();
    const std::vector<Failure> failures = failures_of([&] { me.arrive_and_wait(); });
    ASSERT_FALSE(failures.empty());
    EXPECT_THAT(failures.front(), lost(victim.pid(), "large", "killed by SIGKILL"));
  });
  ASSERT_TRUE(eventually([&] { return barrier.status().waiters == 3; }));
  victim.kill();
  expect_success(others);
}

TEST_F(EarlyNotice, ReachesAnEventLoop) {
  const auto group = WaitGroup::create();
  const SlowToDie worker([&] { return group.start("large"); });
  Poller poller;
  std::exception_ptr result;
  const Pending pending =
      poller.wait(group, [&](std::exception_ptr error) { result = std::move(error); }, {.fail_fast = true});
  worker.kill();
  ASSERT_TRUE(eventually([&] { return poller.dispatch(), result != nullptr; }));
  EXPECT_THAT(failures_of([&] { std::rethrow_exception(result); }), ElementsAre(lost(worker.pid(), "large")));
}

TEST_F(EarlyNotice, HandsOnNoLockPermitOrValue) {
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  const auto permits = Semaphore::create("", 1);
  const SlowToDie holder(
      [&] { return std::tuple(std::unique_lock(mutex), value.lock(), permits.acquire()); });
  holder.kill();
  EXPECT_FALSE(permits.try_acquire_for(a_while).has_value());
  EXPECT_FALSE(mutex.try_lock_for(a_while));
  EXPECT_FALSE(value.try_lock_for(a_while).has_value());
  holder.let_go();
  EXPECT_TRUE(permits.try_acquire_for(patience).has_value());
  EXPECT_ERRC(owner_died, mutex.try_lock_for(patience));
}

TEST_F(EarlyNotice, SparesATaskThatEndedBeforeTheDeath) {
  const auto group = WaitGroup::create("", 1);
  const SlowToDie worker([&] {
    Task task = group.start();
    group.add(1);
    static_cast<void>(group.status());
    task.done();  // The word now says so, and the slot does not yet.
    return 0;
  });
  worker.kill();
  EXPECT_FALSE(group.wait_for(a_while, {.fail_fast = true}));
}

TEST_F(EarlyNotice, SparesAProcessThatIsStoppedOrWhoseThreadsComeAndGo) {
  const auto group = WaitGroup::create();
  const Child stopped = keeping([&] { return group.start("stopped"); });
  stopped.stop();
  const Handshake started;
  // Each thread lives only to start the next.
  static const std::function<void()> relay = [] {
    std::this_thread::sleep_for(100us);
    std::thread(relay).detach();
  };
  const Child relayed([&] {
    const Task task = group.start("relayed");
    started.post();
    leave_first_thread(relay);
  });
  started.wait();
  EXPECT_FALSE(group.wait_for(4 * a_while, {.fail_fast = true}));
}

TEST_F(EarlyNotice, AnExecIsStillAnOrdinaryLoss) {
  const auto group = WaitGroup::create();
  const Handshake started;
  const Child worker([&] {
    const Task task = group.start("exec");
    started.post();
    exec({"sleep", "100"});
  });
  started.wait();
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(lost(worker.pid(), "exec")));
}

// The holder is given, in a namespace of its own, the pid that a dying process has in ours.
TEST_F(EarlyNotice, SparesAProcessWithTheSamePidInAnotherNamespace) {
  SKIP_UNLESS_ROOT();
  const auto group = WaitGroup::create();
  group.start("ours").done();  // So that the children could inherit our namespace by mistake.
  const SlowToDie stranger([] { return 0; });
  const Handshake started;
  const Child container([&] {
    group.start("outside").done();
    must(::unshare(CLONE_NEWPID));
    in_child([&] {
      write_file("/proc/sys/kernel/ns_last_pid", std::to_string(stranger.pid() - 1));
      in_child([&] {
        const Task task = group.start("inside");
        started.post();
        hang();
      });
    });
  });
  started.wait();
  ASSERT_THAT(group.status().holders, ElementsAre(holder(stranger.pid(), "inside", 1)));
  stranger.kill();
  EXPECT_FALSE(group.wait_for(2 * a_while, {.fail_fast = true}));
}

}  // namespace
}  // namespace convene::test
