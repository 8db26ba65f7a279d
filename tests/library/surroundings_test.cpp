// Namespaces, other users, a full tmpfs, closed descriptors and signals.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

// Numbers that need no account.
constexpr uid_t alice = 61'001;
constexpr uid_t bob = 61'002;
constexpr uid_t outsider = 61'003;
constexpr gid_t team = 61'000;

// From here on, what this process mounts is seen by nobody else and goes away with it.
void keep_mounts_private() {
  must(::unshare(CLONE_NEWNS));
  must(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr));
}

void mount_private_tmpfs(const fs::path& at, const char* options) {
  keep_mounts_private();
  must(::mount("tmpfs", at.c_str(), "tmpfs", 0, options));
}

class Namespaces : public InTempDir {
 protected:
  void SetUp() override {
    Child probe([] { ::_exit(::unshare(CLONE_NEWNS | CLONE_NEWPID) == 0 ? 0 : 1); });
    if (probe.wait() != 0) GTEST_SKIP() << "needs the right to make namespaces";
  }

  // Runs `body` as pid 1, with its own /proc, and with the objects under another path.
  [[nodiscard]] Child container(const std::function<void(const Options&)>& body) const {
    const fs::path inside = dir() / ".inside";
    fs::create_directories(inside);
    return Child([&] {
      keep_mounts_private();
      must(::unshare(CLONE_NEWPID));
      in_child([&] {
        must(::mount("proc", "/proc", "proc", 0, nullptr));
        must(::mount(dir().path().c_str(), inside.c_str(), nullptr, MS_BIND, nullptr));
        body({.directory = inside});
      });
    });
  }

  void fill_tmpfs() const {
    std::ofstream(dir() / ".filler") << std::string(std::size_t{4} << 20, 'x');
    ASSERT_EQ(fs::space(dir().path()).available, 0U);
  }
};

TEST_F(Namespaces, TwoContainersWithTheSamePidAreToldApart) {
  const auto group = WaitGroup::create("group");
  const auto mutex = Mutex::create("mutex");
  const Handshake started;
  const Handshake finish;
  Child victim = container([&](const Options& inside) {
    const Task task = WaitGroup::open("group", inside).start("victim");
    const auto mine = Mutex::open("mutex", inside);
    mine.lock();
    started.post();
    hang();
  });
  started.wait();
  Child survivor = container([&](const Options& inside) {
    Task task = WaitGroup::open("group", inside).start("survivor");
    EXPECT_ERRC(not_owner, Mutex::open("mutex", inside).unlock());
    started.post();
    EXPECT_ERRC(owner_died, Mutex::open("mutex", inside).lock());
    finish.wait();
    task.done();
  });
  started.wait();
  EXPECT_FALSE(group.wait_for(a_while, {.fail_fast = true}));
  victim.kill();
  EXPECT_THAT(reported_by(group, {.fail_fast = true}), ElementsAre(lost(1, "victim")));
  EXPECT_THAT(group.status().holders, ElementsAre(holder(1, "survivor", 1)));
  finish.post();
  EXPECT_EQ(survivor.wait(), 0);
}

TEST_F(Namespaces, AWaiterInAContainerJudgesAProcessThatItCannotSee) {
  const auto group = WaitGroup::create("group");
  Child worker = keeping([&] { return group.start("outside"); });
  const Handshake seen_alive;
  Child waiter = container([&](const Options& inside) {
    const auto mine = WaitGroup::open("group", inside);
    EXPECT_FALSE(mine.wait_for(a_while));
    seen_alive.post();
    EXPECT_THAT(reported_by(mine), ElementsAre(lost(worker.pid(), "outside")));
  });
  seen_alive.wait();
  worker.kill();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST_F(Namespaces, TheDefaultDirectoryIsPrivateAndRefusedIfItIsSomebodyElses) {
  in_child([] {
    mount_private_tmpfs("/dev/shm", "mode=1777");
    ::unsetenv("CONVENE_DIR");  // NOLINT(concurrency-mt-unsafe)
    const std::string alices = "/dev/shm/convene-" + std::to_string(alice);
    const std::string bobs = "/dev/shm/convene-" + std::to_string(bob);
    in_child([&] {
      become(alice, alice);
      WaitGroup::open_or_create("group");
      fs::create_directory(bobs);
      fs::permissions(bobs, fs::perms::all);
    });
    EXPECT_EQ(fs::status(alices).permissions(), fs::perms::owner_all);
    EXPECT_TRUE(fs::exists(alices + "/group"));
    become(bob, bob);
    EXPECT_TRUE(throws(Errc::permission_denied, [] { WaitGroup::create("group"); }, {bobs}));
    EXPECT_ERRC(permission_denied, WaitGroup::open("group"));
    EXPECT_TRUE(fs::is_empty(bobs));
  });
}

TEST_F(Namespaces, AFullTmpfsRefusesNewObjectsAndLeavesNothing) {
  in_child([&] {
    mount_private_tmpfs(dir().path(), "size=1m,mode=700");
    using Big = std::array<char, max_shared_bytes>;
    EXPECT_ERRC(no_space, Shared<Big>::create("big", *std::make_unique<Big>()));
    fill_tmpfs();
    EXPECT_TRUE(throws(Errc::no_space, [] { WaitGroup::create("group"); }, {"group"}));
    EXPECT_ERRC(no_space, Cond::open_or_create("cond"));
    EXPECT_THAT(dir().files(), IsEmpty());
    fs::remove(dir() / ".filler");
    EXPECT_EQ(WaitGroup::create("group", 1).status().count, 1);
  });
}

TEST_F(Namespaces, OnAFullTmpfsTasksAreRefusedButStillEndAndDeathsAreStillReported) {
  in_child([&] {
    mount_private_tmpfs(dir().path(), "size=1m,mode=700");
    const auto group = WaitGroup::create("group");
    const auto value = Shared<std::array<char, 100'000>>::create("value");
    Child victim = keeping([&] { return group.start("victim"); });
    fill_tmpfs();
    std::vector<Task> tasks;
    EXPECT_TRUE(throws(Errc::no_space, [&] {
      for (int i = 0; i < 100'000; ++i) tasks.push_back(group.start("labelled"));
    }));
    EXPECT_EQ(group.status().count, std::ssize(tasks) + 1);
    value.lock()->fill('x');
    ASSERT_FALSE(tasks.empty());
    victim.kill();
    tasks.back().fail("no room");
    for (Task& task : tasks) task.done();
    EXPECT_THAT(reported_by(group), UnorderedElementsAre(lost(victim.pid(), "victim"),
                                                         testing::Field(&Failure::reason, "no room")));
  });
}

TEST_F(Namespaces, OnAFullTmpfsAnyNumberWaitAndRemoveStillWorks) {
  in_child([&] {
    mount_private_tmpfs(dir().path(), "size=1m,mode=700");
    const auto group = WaitGroup::create("group");
    const auto mutex = Mutex::create("mutex");
    Child victim = keeping([&] { return group.start("victim"); });
    mutex.lock();
    fill_tmpfs();
    const Handshake timed_out;
    std::vector<Child> waiters = children(16, [&](int i) {
      EXPECT_FALSE(i % 2 == 0 ? group.wait_for(a_while) : mutex.try_lock_for(a_while));
      timed_out.post();
      if (i % 2 == 0) {
        EXPECT_THAT(reported_by(group), ElementsAre(lost(victim.pid(), "victim")));
      } else {
        const std::lock_guard lock(mutex);
      }
    });
    timed_out.wait(16);
    victim.kill();
    mutex.unlock();
    expect_success(waiters);
    for (const char* name : {"group", "mutex"}) convene::remove(name);
    EXPECT_THAT(dir().files(), IsEmpty());
  });
}

TEST_F(Namespaces, ExpiredObjectsMakeWayOnAFullTmpfs) {
  in_child([&] {
    mount_private_tmpfs(dir().path(), "size=1m,mode=700");
    Child user = keeping([] { return WaitGroup::create("old"); });
    fill_tmpfs();
    EXPECT_ERRC(no_space, WaitGroup::create("new"));
    user.kill();
    EXPECT_TRUE(eventually([] { return !throws(Errc::no_space, [] { WaitGroup::open_or_create("new"); }); }));
    EXPECT_THAT(dir().files(), ElementsAre("new"));
  });
}

TEST_F(Namespaces, PidOneWithoutProcCreatesSpawnsAndHearsOfDeaths) {
  if (address_sanitizer) return;  // Its runtime needs /proc.
  Child init = container([&](const Options& inside) {
    mount_private_tmpfs("/proc", "");
    const auto group = WaitGroup::create("group", 0, inside);
    const pid_t dier = group.spawn([] { die(); }, "dier");
    EXPECT_THAT(reported_by(group), ElementsAre(lost(dier, "dier", "SIGKILL")));
  });
  EXPECT_EQ(init.wait(), 0);
}

// The parameter is the mode of a directory that belongs to root and the team.
class TeamDirectory : public InTempDir, public testing::WithParamInterface<mode_t> {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    must(::chown(dir().path().c_str(), 0, team));
    must(::chmod(dir().path().c_str(), GetParam()));
  }

  static void join_as(uid_t user) {
    become(user, user, {team});
    ::umask(077);
  }
};

INSTANTIATE_TEST_SUITE_P(Users, TeamDirectory, testing::Values(0770, 02770, 0775));

TEST_P(TeamDirectory, MembersShareObjectsWhateverTheUmaskAndOutsidersAreDenied) {
  Child owner = keeping([] {
    join_as(alice);
    return WaitGroup::create("group").start("alice's");
  });
  struct stat file {};
  must(::stat((dir() / "group").c_str(), &file));
  EXPECT_EQ(file.st_gid, team);
  EXPECT_EQ(file.st_mode & 0777, 0660U);
  in_child([] {
    become(outsider, outsider);
    EXPECT_TRUE(throws(Errc::permission_denied, [] { WaitGroup::open("group"); }, {"group"}));
    EXPECT_ERRC(permission_denied, WaitGroup::open_or_create("group"));
    EXPECT_ERRC(permission_denied, WaitGroup::create("other"));
    EXPECT_ERRC(permission_denied, status("group"));
    EXPECT_ERRC(permission_denied, convene::remove("group"));
  });
  const Handshake seen_alive;
  Child member([&] {
    join_as(bob);
    const auto group = WaitGroup::open_or_create("group");
    group.start().done();
    EXPECT_FALSE(group.wait_for(a_while));
    seen_alive.post();
    EXPECT_THAT(reported_by(group), ElementsAre(lost(owner.pid(), "alice's")));
    convene::remove("group");
  });
  seen_alive.wait();
  owner.kill();
  EXPECT_EQ(member.wait(), 0);
}

TEST_P(TeamDirectory, AMemberTakesOverTheNameOfAnothersDeadRun) {
  for (const uid_t user : {alice, bob, alice}) {
    keeping([&] {
      join_as(user);
      return WaitGroup::create("group", 1);
    }).kill();
  }
  EXPECT_EQ(collect_garbage(), 1U);
}

using Surroundings = InTempDir;

TEST_F(Surroundings, AChildThatLostTheRightToTheDirectoryIsToldSo) {
  SKIP_UNLESS_ROOT();
  const auto group = WaitGroup::create("group");
  in_child([&] {
    become(outsider, outsider);
    EXPECT_ERRC(permission_denied, group.start());
  });
  EXPECT_THAT(reported_by(group), IsEmpty());
}

TEST_F(Surroundings, InAStickyDirectoryOnlyTheOwnerRemovesAnObject) {
  SKIP_UNLESS_ROOT();
  must(::chown(dir().path().c_str(), 0, team));
  must(::chmod(dir().path().c_str(), 03770));
  const auto as = [](uid_t user, const std::function<void()>& body) {
    in_child([&] {
      become(user, user, {team});
      body();
    });
  };
  as(alice, [] { WaitGroup::open_or_create("group", 3); });
  as(bob, [] {
    EXPECT_TRUE(throws(Errc::permission_denied, [] { convene::remove("group"); }, {"sticky"}));
    EXPECT_EQ(status("group").count, 3);
  });
  as(alice, [] { convene::remove("group"); });
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Surroundings, ClosingEveryDescriptorLosesNothingAndHarmsNoLaterFile) {
  const Handshake closed;
  const Handshake finish;
  Child worker([&] {
    std::vector<int> reused;
    {
      const auto group = WaitGroup::create("group");
      Task task = group.start("tidy");
      ::closefrom(3);
      reused.reserve(16);
      for (int i = 0; i < 16; ++i) reused.push_back(::open("/dev/null", O_RDONLY | O_CLOEXEC));
      closed.post();
      finish.wait();
      const pid_t dier = group.spawn([] { die(); }, "dier");
      task.done();
      EXPECT_THAT(reported_by(group), ElementsAre(lost(dier, "dier")));
    }
    for (const int descriptor : reused) EXPECT_EQ(::close(descriptor), 0);
  });
  closed.wait();
  EXPECT_EQ(collect_garbage(), 0U);
  EXPECT_FALSE(WaitGroup::open("group").wait_for(a_while));
  finish.post();
  EXPECT_EQ(worker.wait(), 0);
}

TEST_F(Surroundings, RunningOutOfDescriptorsIsAnErrorAndNeverAFalseDeath) {
  const auto group = WaitGroup::create("group");
  const Child worker = keeping([&] { return group.start("alive"); });
  in_child([&] {
    EXPECT_FALSE(group.wait_for(1ms));
    rlimit limit{};
    must(::getrlimit(RLIMIT_NOFILE, &limit));
    const rlimit none{0, limit.rlim_max};
    must(::setrlimit(RLIMIT_NOFILE, &none));
    Errc opening{};
    Errc waiting = Errc::limit_reached;  // A wait may also just time out.
    try {
      WaitGroup::open("group");
    } catch (const Error& error) {
      opening = error.errc();
    }
    try {
      if (group.wait_for(a_while)) waiting = {};
    } catch (const Error& error) {
      waiting = error.errc();
    }
    must(::setrlimit(RLIMIT_NOFILE, &limit));
    EXPECT_EQ(opening, Errc::limit_reached);
    EXPECT_EQ(waiting, Errc::limit_reached);
  });
  EXPECT_THAT(group.status().holders, ElementsAre(holder(worker.pid(), "alive", 1)));
}

TEST_F(Surroundings, APollerWithNoDescriptorsKeepsNoOtherWaiterFromNoticingADeath) {
  const auto group = WaitGroup::create("group");
  Child worker = keeping([&] { return group.start("dies"); });
  const Handshake polling;
  const Child poller([&] {
    EXPECT_FALSE(group.wait_for(1ms));
    const rlimit none{0, 0};
    must(::setrlimit(RLIMIT_NOFILE, &none));
    polling.post();
    for (int poll = 0; poll < 1'000'000; ++poll) {
      if (throws(Errc::task_failed, [&] { static_cast<void>(group.wait_for(1ms)); })) return;
    }
  });
  polling.wait();
  worker.kill();
  const auto deadline = std::chrono::steady_clock::now() + patience;
  EXPECT_ERRC(task_failed, group.wait_until(deadline));
  EXPECT_LT(std::chrono::steady_clock::now(), deadline) << "only the last look before the timeout found it";
}

// A handler without SA_RESTART runs every millisecond from now on.
void start_interruptions() {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  must(::sigaction(SIGALRM, &action, nullptr));
  const itimerval often{{0, 1000}, {0, 1000}};
  must(::setitimer(ITIMER_REAL, &often, nullptr));
}

TEST_F(Surroundings, SignalHandlersNeitherShortenNorProlongATimedWait) {
  expect_full_timeouts(a_while, start_interruptions);
}

TEST_F(Surroundings, SignalHandlersDoNotKeepAWaiterFromNoticingADeath) {
  const auto group = WaitGroup::create();
  Child worker = keeping([&] { return group.start("victim"); });
  Child waiter = blocked(group, [&] {
    start_interruptions();
    EXPECT_ERRC(task_failed, group.wait());
  });
  EXPECT_FALSE(eventually([&] { return !waiter.running(); }, 50ms));
  worker.kill();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST_F(Surroundings, ADirectoryOfMode1777SaysHowUsersCanShare) {
  SKIP_UNLESS_ROOT();
  must(::chmod(dir().path().c_str(), 01777));
  in_child([] {
    become(alice, alice);
    Semaphore::open_or_create("gpus", 2);
  });
  in_child([] {
    become(bob, bob);
    EXPECT_TRUE(throws(Errc::permission_denied, [] { Semaphore::open_or_create("gpus", 2); },
                       {"between users", "2770"}));
  });
}

// As gVisor's tmpfs does.
void refuse_unnamed_files() {
  std::array<sock_filter, 6> rules{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, SYS_openat},
                                    {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args[2])},
                                    {BPF_JMP | BPF_JSET | BPF_K, 0, 1, O_TMPFILE & ~O_DIRECTORY},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EOPNOTSUPP},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{rules.size(), rules.data()};
  must(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  must(::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

TEST_F(Surroundings, ATmpfsWithoutUnnamedFilesWorksAndKeepsNoTemporaryOnes) {
  const auto entries = [&] { return std::distance(fs::directory_iterator(dir().path()), {}); };
  in_child([&] {
    refuse_unnamed_files();
    ASSERT_LT(::open(dir().path().c_str(), O_TMPFILE | O_RDWR, 0600), 0);
    const auto group = WaitGroup::create("group");
    EXPECT_ERRC(already_exists, WaitGroup::create("group"));
    EXPECT_EQ(entries(), 1);
    Child worker = keeping([] { return WaitGroup::open("group").start("worker"); });
    worker.kill();
    EXPECT_THAT(reported_by(group), ElementsAre(lost(worker.pid(), "worker")));
  });
  // What makers leave who are killed halfway.
  for (const char* name : {".new.old", ".new.recent"}) std::ofstream(dir() / name) << "half";
  fs::last_write_time(dir() / ".new.old", fs::file_time_type::clock::now() - 2h);
  collect_garbage();
  EXPECT_TRUE(fs::exists(dir() / ".new.recent"));
  EXPECT_EQ(entries(), 1);
}

}  // namespace
}  // namespace convene::test
