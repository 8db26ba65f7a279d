// Locked memory, resource limits, dropped privileges, and files that are cleaned away or left behind.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <fstream>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

constexpr uid_t nobody = 65'534;

void set_limit(decltype(RLIMIT_AS) resource, rlim_t value) {
  rlimit limit{};
  must(::getrlimit(resource, &limit));
  limit.rlim_cur = value;
  must(::setrlimit(resource, &limit));
}

std::vector<Task> start_many(const WaitGroup& group, std::size_t count) {
  std::vector<Task> tasks(count);
  for (Task& task : tasks) task = group.start("task");
  return tasks;
}

using Resources = InTempDir;

// The sanitizers reserve terabytes, and ignore `mlockall`.
#if !defined(__SANITIZE_ADDRESS__)

rlim_t address_space_in_use() {
  return std::stoul(read_file("/proc/self/statm")) * static_cast<rlim_t>(::getpagesize());
}

off_t bytes_used_by(const fs::path& file) {
  struct stat status {};
  must(::stat(file.c_str(), &status));
  return status.st_blocks * 512;
}

TEST_F(Resources, LockingAllMemoryBeforeOrAfterOpeningTakesOnlyWhatIsUsed) {
  SKIP_UNLESS_ROOT();
  in_child([&] {
    const auto before = WaitGroup::create("before");
    must(::mlockall(MCL_CURRENT | MCL_FUTURE));
    const auto after = WaitGroup::create("after");
    EXPECT_EQ(bytes_used_by(dir() / "before"), ::getpagesize());
    EXPECT_EQ(bytes_used_by(dir() / "after"), ::getpagesize());
    const std::vector<Task> tasks = start_many(after, 1000);
    EXPECT_LT(bytes_used_by(dir() / "after"), 4 * 640 * 1000);
  });
}

TEST_F(Resources, AnUnprivilegedProcessThatLocksItsMemoryUsesManyObjects) {
  SKIP_UNLESS_ROOT();
  must(::chown(dir().path().c_str(), nobody, nobody));
  in_child([] {
    set_limit(RLIMIT_MEMLOCK, 4 << 20);
    become(nobody, nobody);
    must(::mlockall(MCL_FUTURE));
    std::vector<Task> tasks(50);
    for (Task& task : tasks) task = WaitGroup::create().start();
  });
}

TEST_F(Resources, ACreateThatCannotMapItsObjectLeavesNone) {
  using Big = std::array<char, max_shared_bytes>;
  in_child([&] {
    const auto initial = std::make_unique<Big>();
    void* ballast = ::mmap(nullptr, 64 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    set_limit(RLIMIT_AS, address_space_in_use() + sizeof(Big));
    EXPECT_ERRC(limit_reached, Shared<Big>::open_or_create("big", *initial));
    EXPECT_THAT(dir().files(), IsEmpty());
    must(::munmap(ballast, 64 << 20));
    set_limit(RLIMIT_AS, 30 << 20);
    EXPECT_TRUE(throws(Errc::limit_reached, [] { WaitGroup::open_or_create("small"); }, {"ulimit -v"}));
    EXPECT_THAT(dir().files(), IsEmpty());
  });
}

#endif

TEST_F(Resources, AFileSizeLimitRefusesANewObjectAndAllowsAnOldOneToGrow) {
  const auto group = WaitGroup::create("old");
  in_child([&] {
    set_limit(RLIMIT_FSIZE, 10'000);
    EXPECT_TRUE(throws(Errc::limit_reached, [] { WaitGroup::open_or_create("new"); }, {"ulimit -f"}));
    EXPECT_ERRC(already_exists, WaitGroup::create("old"));
    for (Task& task : start_many(WaitGroup::open_or_create("old"), 100)) task.done();
  });
  EXPECT_THAT(dir().files(), ElementsAre("old"));
}

TEST_F(Resources, ACreateWithOneDescriptorLeftSucceeds) {
  in_child([&] {
    ::closefrom(3);
    set_limit(RLIMIT_NOFILE, 4);
    WaitGroup::open_or_create("group", 2);
    set_limit(RLIMIT_NOFILE, 64);
  });
  EXPECT_EQ(status("group").count, 2);
}

TEST_F(Resources, OutputToAClosedStandardStreamNeverReachesAnObject) {
  in_child([] {
    for (const int stream : {0, 1}) ::close(stream);
    const auto group = WaitGroup::create();
    for (const int stream : {0, 1}) EXPECT_EQ(::fcntl(stream, F_GETFD), -1);
  });
}

using DeletedFiles = InTempDir;

TEST_F(DeletedFiles, EndEveryCallThatWouldPassForSuccess) {
  const auto mutex = Mutex::create();
  const auto value = Shared<int>::create();
  const auto added = WaitGroup::create();
  const auto emptied = WaitGroup::create("", 2'000'000'000);
  const auto started = WaitGroup::create();
  const auto waited = WaitGroup::create();
  const auto permits = Semaphore::create("", 1);
  Member alone = Barrier::create("", 1).join();
  const std::vector<std::function<void()>> calls{[&] { const std::lock_guard lock(mutex); },
                                                 [&] { ++*value.lock(); },
                                                 [&] { added.add(); },
                                                 [&] { emptied.done(); },
                                                 [&] { started.start().done(); },
                                                 [&] { waited.wait(); },
                                                 [&] { permits.acquire().release(); },
                                                 [&] { alone.arrive_and_wait(); }};
  for (const auto& call : calls) call();
  fs::remove_all(dir().path());
  std::this_thread::sleep_for(1600ms);  // Less than is promised.
  for (const auto& call : calls) EXPECT_TRUE(throws(Errc::removed, call, {"deleted"}));
}

// A process that is held up for half a second may hear from either, so the best of a few tries counts.
TEST_F(DeletedFiles, AreReportedByTheOuterLockAndNotInTheMiddleOfItsWork) {
  bool half_done = true;
  for (int attempt = 0; attempt < 5 && half_done; ++attempt) {
    const auto mutex = Mutex::create();
    const auto value = Shared<int>::create();
    const auto work = [&] {
      const std::lock_guard lock(mutex);
      half_done = true;
      std::this_thread::sleep_for(50ms);
      ++*value.lock();
      half_done = false;
    };
    work();
    for (const std::string& name : dir().files()) fs::remove(dir() / name);
    EXPECT_TRUE(eventually([&] { return throws(Errc::removed, work); }));
  }
  EXPECT_FALSE(half_done);
}

TEST_F(DeletedFiles, IncludeOneWhoseNameNowLeadsToAnother) {
  const auto old = Mutex::create("mutex");
  fs::rename(dir() / "mutex", dir() / "moved");
  const auto successor = Mutex::create("mutex");
  EXPECT_TRUE(eventually([&] { return throws(Errc::removed, [&] { const std::lock_guard lock(old); }); }));
  const std::lock_guard lock(successor);
}

TEST_F(DeletedFiles, AreMarkedSoThatTmpfilesSparesThem) {
  const auto group = WaitGroup::create("group");
  EXPECT_NE(fs::status(dir() / "group").permissions() & fs::perms::sticky_bit, fs::perms::none);
}

using ExpiredFiles = InTempDir;

TEST_F(ExpiredFiles, OfKilledProgramsDoNotPileUpWithoutADaemon) {
  const auto living = Cond::create();
  const std::string lingering = Cond::create("", {.linger = 1h}).name();
  for (int run = 0; run < 50; ++run) keeping([] { return Shared<int>::create(); }).kill();
  // A dead process's locks can outlast it for a moment, so more than the last may be left.
  EXPECT_THAT(dir().files(), testing::SizeIs(testing::Le(6U)));
  EXPECT_THAT(dir().files(), testing::IsSupersetOf({living.name(), lingering}));
}

TEST_F(ExpiredFiles, WithNamesThatAreNeverUsedAgainDoNotEither) {
  for (int run = 0; run < 150; ++run)
    keeping([&] { return Cond::create("run" + std::to_string(run)); }).kill();
  EXPECT_LT(dir().files().size(), 100U);
}

// The parameter takes the path of the objects away from the calling process.
class LostPath : public InTempDir, public testing::WithParamInterface<void (*)(const fs::path&)> {
 protected:
  void SetUp() override { SKIP_UNLESS_ROOT(); }
  void lose_path() const { GetParam()(dir().path()); }
};

INSTANTIATE_TEST_SUITE_P(Privileges, LostPath,
                         testing::Values([](const fs::path&) { become(nobody, nobody); },
                                         [](const fs::path& jail) { must(::chroot(jail.c_str())); }));

TEST_P(LostPath, APollerStillHearsOfAZero) {
  const auto group = WaitGroup::create("", 1);
  const Handshake waiting;
  Child loop([&] {
    lose_path();
    Poller poller;
    bool over = false;
    const Pending pending = poller.wait(group, [&](const std::exception_ptr& error) { over = !error; });
    waiting.post();
    EXPECT_TRUE(eventually([&] { return poller.dispatch() > 0; }));
    EXPECT_TRUE(over);
  });
  waiting.wait();
  group.done();
  EXPECT_EQ(loop.wait(), 0);
}

TEST_P(LostPath, AContenderWaitsForALivingHolderAndRecoversFromADeadOne) {
  const auto value = Shared<int>::create("", 1);
  const Handshake used;
  const Handshake held;
  const Handshake waited;
  Child contender([&] {
    ++*value.lock();
    lose_path();
    used.post();
    held.wait();
    waited.post();
    EXPECT_EQ(*value.lock(), 2);
  });
  used.wait();
  Child holder = keeping([&] {
    auto guard = value.lock();
    *guard = -1;
    return guard;
  });
  held.post();
  waited.wait();
  EXPECT_FALSE(eventually([&] { return !contender.running(); }, a_while));
  holder.kill();  // Nobody but the contender looks at the object from here on.
  EXPECT_EQ(contender.wait(), 0);
}

TEST_P(LostPath, AProcessThatHasOnlyCountedCanStillWait) {
  const auto group = WaitGroup::create();
  Child worker = keeping([&] { return group.start("worker"); });
  const Handshake seen_alive;
  Child waiter([&] {
    lose_path();
    EXPECT_ERRC(permission_denied, group.start());
    EXPECT_FALSE(group.wait_for(a_while));
    seen_alive.post();
    EXPECT_THAT(reported_by(group), ElementsAre(lost(worker.pid(), "worker")));
  });
  seen_alive.wait();
  worker.kill();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST_P(LostPath, IsNotTakenForADeletionWhichIsStillNoticed) {
  const auto mutex = Mutex::create("mutex");
  const Handshake checked;
  Child user([&] {
    const auto use = [&] { const std::lock_guard lock(mutex); };
    use();
    lose_path();
    EXPECT_THAT(mutex.status().holders, IsEmpty());
    use();
    checked.post();
    EXPECT_TRUE(eventually([&] { return throws(Errc::removed, use); }));
  });
  checked.wait();
  fs::remove(dir() / "mutex");
  EXPECT_EQ(user.wait(), 0);
}

}  // namespace
}  // namespace convene::test
