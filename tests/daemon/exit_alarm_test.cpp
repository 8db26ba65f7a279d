// The daemon hears that a holder has begun to exit, and has the holders looked at.

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "shm/objects/lifetime.hpp"
#include "tests/daemon/fixture.hpp"
#include "tests/support/slow_to_die.hpp"

namespace convene::test {
namespace {

class DaemonAlarm : public Served {
 protected:
  // A wait that is parked asks for early notice, and a Poller parks its waits at once.
  DaemonAlarm() {
    Poller poller;
    const Pending cancelled = poller.wait(group, [](const std::exception_ptr&) {}, {.fail_fast = true});
  }

  // The daemon misses an alarm while it is busy with the last one, so tests raise them until one is heard.
  void raise_alarm() const {
    EXPECT_EQ(Child([&] { group.start().done(); }).wait(), 0);
  }

  // Nobody sleeps on the group, so no tick looks at its holders, and neither does `status`.
  [[nodiscard]] bool is_noticed_within(std::chrono::nanoseconds limit) const {
    return eventually([&] { return raise_alarm(), group.status().failure_count != 0; }, limit);
  }

  const WaitGroup group = WaitGroup::create("g", 1);
};

TEST_F(DaemonAlarm, ADyingHolderIsNoticedWithoutATickAndStaysCounted) {
  const SlowToDie worker([&] { return group.start("large"); });
  EXPECT_FALSE(is_noticed_within(100ms));
  worker.kill();
  ASSERT_TRUE(is_noticed_within(patience));
  const Status status = group.status();
  EXPECT_EQ(status.failures.at(0).pid, worker.pid());
  EXPECT_EQ(status.count, 2);
}

// Nothing but the victim raises an alarm here. One that the daemon missed is tried again with a new victim.
TEST_F(DaemonAlarm, AKilledHoldersOwnAlarmIsEnough) {
  EXPECT_TRUE(eventually([&] {
    const SlowToDie worker([&] { return group.start("large"); });
    worker.kill();
    const bool noticed = eventually([&] { return group.status().failure_count != 0; }, 200ms);
    EXPECT_EQ(group.status().count, 2);
    worker.let_go();
    EXPECT_TRUE(eventually([&] { return group.status().count == 1; }));
    EXPECT_EQ(group.clear_failures().size(), 1U);
    return noticed;
  }));
}

TEST_F(DaemonAlarm, BlockedWaitersAreToldBeforeTheProcessHasGoneAndAClearIsRefusedUntilThen) {
  const SlowToDie worker([&] { return group.start("large"); });
  auto local = std::async(std::launch::async, [&] { return group.wait_for(patience, {.fail_fast = true}); });
  auto remote = client.begin_wait("name: 'g' fail_fast: true");
  ASSERT_TRUE(has_waiters("g", 2));
  worker.kill();
  EXPECT_TRUE(throws(Errc::task_failed, [&] { local.get(); }, {"\"large\""}));
  EXPECT_THAT(remote.get().status.error_message(), HasSubstr("\"large\""));
  EXPECT_EQ(group.status().count, 2);
  EXPECT_VERDICT("unavailable", client.clear("name: 'g'"));
  worker.let_go();
  EXPECT_TRUE(eventually([&] { return client.clear("name: 'g'")->failures_size() == 1; }));
}

TEST_F(DaemonAlarm, ABarriersDyingMemberIsLogged) {
  const auto barrier = Barrier::create("b", 2);
  const SlowToDie member([&] { return barrier.join("large"); });
  Member me = barrier.join();
  Poller poller;
  const Pending never_dispatched =
      poller.arrive_and_wait(me, [](const std::exception_ptr&, std::uint64_t) {});
  member.kill();
  EXPECT_TRUE(eventually([&] { return raise_alarm(), barrier.status().failure_count != 0; }));
  EXPECT_TRUE(logs("large"));
}

// The holder's pid means nothing to the daemon.
TEST_F(DaemonAlarm, IsPassedOnToAWaiterInTheHoldersContainer) {
  SKIP_UNLESS_ROOT();
  Child container([&] {
    ASSERT_EQ(::unshare(CLONE_NEWPID | CLONE_NEWNS), 0);
    Child first([&] {
      ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
      ASSERT_EQ(::mount("proc", "/proc", "proc", 0, nullptr), 0);
      const SlowToDie worker([&] { return group.start("large"); });
      worker.kill();
      const auto segment = shm::open(shm::Directory::find({}), "g", shm::Object::Role::visitor);
      ASSERT_TRUE(eventually([&] { return raise_alarm(), segment->has_alarm(); }));
      EXPECT_EQ(group.status().failure_count, 0);
      // These waits are too short for a tick.
      EXPECT_TRUE(eventually(
          [&] { return raise_alarm(), !group.wait_for(10ms) && group.status().failure_count == 1; }));
    });
    EXPECT_EQ(first.wait(), 0);
  });
  EXPECT_EQ(container.wait(), 0);
}

TEST_F(DaemonAlarm, WorksAfterARestartForHoldersFromBeforeIt) {
  const SlowToDie worker([&] { return group.start("large"); });
  restart();
  worker.kill();
  EXPECT_TRUE(is_noticed_within(patience));
}

TEST_F(DaemonAlarm, SparesHoldersThatAreStoppedOrHaveLostThreads) {
  Child stopped = hold_task("g", "stopped");
  stopped.stop();
  const SlowToDie without_first_thread([&] { return group.start("first"); }, false);
  const SlowToDie without_starting_thread([&] {
    Task task;
    std::thread([&] { task = group.start("starting"); }).join();
    return task;
  });
  EXPECT_FALSE(is_noticed_within(300ms));
  without_starting_thread.kill();
  ASSERT_TRUE(is_noticed_within(patience));
  EXPECT_EQ(group.status().failures.at(0).label, "starting");
}

TEST_F(DaemonAlarm, SparesAHolderInAContainerWithThePidOfADyingStranger) {
  SKIP_UNLESS_ROOT();
  const SlowToDie stranger([] { return 0; });
  const Handshake started;
  const Child container([&] {
    ASSERT_EQ(::unshare(CLONE_NEWPID), 0);
    Child([&] {
      write_file("/proc/sys/kernel/ns_last_pid", std::to_string(stranger.pid() - 1));
      Child([&] {
        const Task task = group.start("inside");
        started.post();
        hang();
      }).wait();
    }).wait();
  });
  started.wait();
  ASSERT_EQ(group.status().holders.at(0).pid, stranger.pid());
  stranger.kill();
  EXPECT_FALSE(is_noticed_within(300ms));
}

TEST_F(DaemonAlarm, LeavesAProgramsOwnRobustMutexesWorking) {
  const Scratch<std::array<pthread_mutex_t, 2>> mutexes;
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  for (pthread_mutex_t& mutex : *mutexes) pthread_mutex_init(&mutex, &attributes);
  for (const bool locks_last : {false, true}) {
    pthread_mutex_t& mutex = mutexes->at(locks_last ? 1 : 0);
    Child owner([&] {
      if (!locks_last) pthread_mutex_lock(&mutex);
      const Task task = group.start();
      if (locks_last) pthread_mutex_lock(&mutex);
      die();
    });
    EXPECT_EQ(owner.wait(), killed);
    EXPECT_EQ(pthread_mutex_trylock(&mutex), EOWNERDEAD);
    pthread_mutex_unlock(&mutex);
  }
}

// Stands in for the daemon, to see who raises the alarm.
class DaemonAlarmSource : public testing::Test {
 protected:
  DaemonAlarmSource() {
    write_file(directory / ".convened.exits", std::string(4, '\0'));
    const shm::File file = shm::File::open(directory / ".convened.exits", O_RDONLY);
    word = ::mmap(nullptr, 1, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  }
  ~DaemonAlarmSource() override { ::munmap(word, 1); }

  // Whether `act` raises it, in a process that has begun a task.
  bool raises_alarm(const std::function<void(std::optional<WaitGroup>&)>& act) {
    Child listener([&] { ::syscall(SYS_futex, word, FUTEX_WAIT, 0, nullptr); });
    const std::string call = "/proc/" + std::to_string(listener.pid()) + "/syscall";
    EXPECT_TRUE(eventually([&] { return read_file(call).starts_with(std::to_string(SYS_futex) + ' '); }));
    const Scratch<std::atomic<bool>> acted;
    Child holder([&] {
      std::optional<WaitGroup> group = WaitGroup::create();
      std::thread([&] { group->start().done(); }).join();
      act(group);
      *acted = true;
      hang();
    });
    EXPECT_TRUE(eventually([&] { return *acted || !holder.running(); }));
    return ::syscall(SYS_futex, word, FUTEX_WAKE, 1) == 0;  // Nobody is left to wake.
  }

  TempDir directory;
  void* word;
};

TEST_F(DaemonAlarmSource, IsTheDeathOrExecOfAHolder) {
  EXPECT_TRUE(raises_alarm([](auto&) { die(); }));
  EXPECT_TRUE(raises_alarm([](auto&) { exec({"true"}); }));
}

TEST_F(DaemonAlarmSource, IsNotAThreadAChildOrAProcessThatHasLetGo) {
  EXPECT_FALSE(raises_alarm([](auto&) {}));
  EXPECT_FALSE(raises_alarm([](auto&) { Child(die).wait(); }));
  EXPECT_FALSE(raises_alarm([](auto& group) {
    group.reset();
    die();
  }));
}

// A mapping would keep the tmpfs from being unmounted.
TEST(DaemonAlarmFile, IsMappedOnlyWhileAHandleNeedsIt) {
  const TempDir directory;
  const Daemon daemon(directory.path());
  const auto is_mapped = [] {
    return read_file("/proc/self/maps").find(".convened.exits") != std::string::npos;
  };
  {
    const auto group = WaitGroup::create();
    group.start().done();
    EXPECT_TRUE(is_mapped());
  }
  EXPECT_FALSE(is_mapped());
}

TEST_F(DaemonAlarm, ADamagedFileLeavesTheTick) {
  for (const std::string bytes : {"", "\xff\xff\xff\xff"}) {
    write_file(directory / ".convened.exits", bytes);
    const SlowToDie worker([&] { return group.start("large"); });
    auto wait = client.begin_wait("name: 'g' fail_fast: true");
    ASSERT_TRUE(has_waiters("g", 1));
    worker.kill();
    EXPECT_VERDICT("task_failed", wait.get());
    worker.let_go();
    EXPECT_EQ(group.clear_failures().size(), 1U);
  }
}

}  // namespace
}  // namespace convene::test
