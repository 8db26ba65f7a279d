#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include <fstream>
#include <mutex>
#include <thread>

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

// Looking at an object would recover it too, so these tests read the daemon's log or the directory first.
using DaemonUpkeep = Served;

// A run of calls in a quiet directory goes without asking the kernel about the file.
TEST_F(DaemonUpkeep, TheCallAfterARunOfCallsFindsThatItsGroupHasGone) {
  const std::vector<std::function<void(Child&)>> ends{
      [](Child& user) { user.kill(); }, [&](Child&) { std::filesystem::remove(directory / "g"); },
      [&](Child&) { std::filesystem::rename(directory / "g", directory / "moved"); }};
  for (const auto& end : ends) {
    const Handshake made;
    Child user([&] {
      const auto group = WaitGroup::create("g");
      made.post();
      hang();
    });
    made.wait();
    for (const auto until = std::chrono::steady_clock::now() + 150ms;
         std::chrono::steady_clock::now() < until;)
      ASSERT_EQ(client.add("name: 'g' delta: 1").verdict(), "OK");
    end(user);
    EXPECT_VERDICT("not_found", client.add("name: 'g' delta: 1"));
  }
}

TEST_F(DaemonUpkeep, TheCallAfterTheLastLeaseFindsThatItsGroupHasGone) {
  std::optional<WaitGroup> group = WaitGroup::create("g");
  const std::string lease = client.start("name: 'g' ttl { seconds: 600 }")->lease();
  group.reset();
  for (const auto until = std::chrono::steady_clock::now() + 200ms; std::chrono::steady_clock::now() < until;)
    ASSERT_EQ(client.add("name: 'g' delta: 1").verdict(), "OK");
  EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
  EXPECT_VERDICT("not_found", client.add("name: 'g' delta: 1"));
}

TEST_F(DaemonUpkeep, AQueueIsRecoveredAndOtherCallsRefuseIt) {
  const auto queue = Queue::create("q");
  queue.put("a");
  const Handshake taken;
  Child worker([&] {
    const auto item = Queue::open("q").take("w");
    taken.post();
    hang();
  });
  taken.wait();
  worker.kill();
  EXPECT_TRUE(
      logs(R"("q": "w" (pid )" + std::to_string(worker.pid()) + ") with item 1 died; the item goes back"));
  EXPECT_VERDICT("wrong_kind", client.add("name: 'q' delta: 1"));
  EXPECT_VERDICT("wrong_kind", client.start("name: 'q' ttl { seconds: 600 }"));
  EXPECT_VERDICT("wrong_kind", client.acquire("name: 'q' ttl { seconds: 600 }"));
  EXPECT_VERDICT("wrong_kind", client.resize("name: 'q' size: 1"));
  queue.take()->fail("bad");
  EXPECT_TRUE(logs("with item 1 failed: bad"));
}

TEST_F(DaemonUpkeep, EachRecoveryIsOneLineThatNamesObjectAndProcess) {
  const auto group = WaitGroup::create("g", 1);
  auto mutex = Mutex::create("m");
  Child worker = hold_task("g", "w");
  Child locker([&] {
    mutex.lock();
    group.wait();
  });
  ASSERT_TRUE(has_waiters("g", 1));
  const std::string locker_name = "pid " + std::to_string(locker.pid());
  const std::string worker_line = R"("g": "w" (pid )" + std::to_string(worker.pid()) + ") died";
  locker.kill();
  EXPECT_TRUE(logs("\"g\": " + locker_name + " died while waiting"));
  EXPECT_TRUE(logs("\"m\": " + locker_name + " died holding the lock"));
  worker.kill();
  EXPECT_TRUE(logs(worker_line));
  EXPECT_EQ(daemon.log().find(worker_line), daemon.log().rfind(worker_line));
}

TEST_F(DaemonUpkeep, TheLogNamesWhatOthersRecordedThoughTheObjectHasGoneSince) {
  daemon.process().stop();
  {
    const auto group = WaitGroup::create("g");
    group.start("failing").fail("line\nbreak");
    group.exec({"sh", "-c", "kill -9 $$"}, {.label = "program"});
    hold_task("g", "victim").kill();
    EXPECT_ERRC(task_failed, group.wait());
    const auto step = Barrier::create("p", 2, {.replace_within = 1ms});
    step.join("absent").fail("broke");
    EXPECT_ERRC(task_failed, step.join().arrive_and_wait());
    remove("g");
  }
  daemon.process().resume();
  const std::string self = " (pid " + std::to_string(getpid()) + ") ";
  EXPECT_TRUE(logs(R"("p": "absent")" + self + "was not replaced in time"));
  EXPECT_THAT(daemon.log(), HasSubstr(R"(warning: "g": "failing")" + self + R"(failed: line\x0abreak)"));
  EXPECT_THAT(daemon.log(),
              testing::ContainsRegex(R"("g": "program" .pid [0-9]+. was lost: [a-z ]*SIGKILL)"));
  EXPECT_THAT(daemon.log(), testing::ContainsRegex(R"("g": "victim" .pid [0-9]+. died)"));
}

TEST_F(DaemonUpkeep, AFrozenOrDeadDaemonHoldsUpNobodyWhoFails) {
  const auto group = WaitGroup::create("g");
  const std::string reason(max_reason_bytes, '\1');
  daemon.process().stop();
  for (int i = 0; i < 1000; ++i) group.start("a").fail(reason);  // More than the log's pipe holds.
  daemon.kill();
  group.start("a").fail(reason);
  EXPECT_EQ(group.status().failure_count, 1001);
}

TEST_F(DaemonUpkeep, AClientStoppedInTheMiddleOfItsCallsHoldsUpNobodyOnThatGroup) {
  const auto group = WaitGroup::create("g");
  const Scratch<std::atomic<long>> rounds;
  const Child busy([&] {
    for (; *rounds < 1'000'000'000; ++*rounds) {
      group.start("busy").done();
      group.start().done();
      static_cast<void>(group.status());
    }
  });
  for (int stop = 0; stop < 20; ++stop) {
    const long before = *rounds;
    ASSERT_TRUE(eventually([&] { return *rounds > before; }));
    busy.stop();
    const std::string label = "victim " + std::to_string(stop);
    EXPECT_VERDICT("OK", client.add("name: 'g' delta: 1"));
    EXPECT_VERDICT("OK", client.finish(field("lease", client.claim("name: 'g'")->lease())));
    hold_task("g", label).kill();
    EXPECT_VERDICT("task_failed", client.wait("name: 'g' fail_fast: true"));
    const auto cleared = client.clear("name: 'g'");
    ASSERT_EQ(cleared->failures_size(), 1);
    EXPECT_EQ(cleared->failures(0).label(), label);
    busy.resume();
  }
}

TEST_F(DaemonUpkeep, AStoppedLocalHolderOutlastsALeaseAndCountsOnce) {
  const auto group = WaitGroup::create("g");
  const Handshake started, finish;
  Child worker([&] {
    Task task = group.start("stopped");
    started.post();
    finish.wait();
    task.done();
  });
  started.wait();
  worker.stop();
  client.start("name: 'g' label: 'silent' ttl { seconds: 1 }");
  EXPECT_VERDICT("task_failed", client.wait("name: 'g' fail_fast: true"));
  EXPECT_THAT(group.clear_failures(), testing::ElementsAre(testing::Field(&Failure::label, "silent")));
  EXPECT_EQ(group.status().count, 1);
  finish.post();
  worker.resume();
  EXPECT_VERDICT("OK", client.wait("name: 'g'"));
  EXPECT_EQ(worker.wait(), 0);
}

TEST_F(DaemonUpkeep, DeathsDuringAnOutageAreRecoveredAtTheNextStart) {
  const auto group = WaitGroup::create("g");
  Child worker = hold_task("g", "w");
  daemon.kill();
  worker.kill();
  restart();
  EXPECT_TRUE(logs(R"("g": "w")"));
}

TEST_F(DaemonUpkeep, AStartingDaemonExtendsTheLeasesThatItFinds) {
  client.create("name: 'g'");
  const std::string lease = client.start("name: 'g' ttl { seconds: 3 }")->lease();
  daemon.kill();
  std::this_thread::sleep_for(3100ms);  // The outage outlasts the lease.
  restart();
  EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
}

TEST_F(DaemonUpkeep, ALookDuringALongFirstSweepLosesNoLease) {
  client.create("name: 'a'");
  client.start("name: 'a' ttl { seconds: 3 }");
  daemon.kill();
  const auto lease_over = std::chrono::steady_clock::now() + 3100ms;
  // The sweep comes to these first.
  write_file(directory / "foreign", "mine");
  for (int link = 0; link < 100'000; ++link)
    std::filesystem::create_hard_link(directory / "foreign", directory / ("z" + std::to_string(link)));
  std::this_thread::sleep_until(lease_over);
  restart();
  const auto look = client.get("name: 'a'");
  EXPECT_VERDICT("OK", look);
  EXPECT_EQ(wire::from_message(look.response).failure_count, 0);
}

TEST_F(DaemonUpkeep, ACreateIsUnavailableWhileSomebodyIsStuckDeletingTheLastOfItsName) {
  std::optional group = WaitGroup::create("g");
  const int file = open((directory / "g").c_str(), O_RDWR | O_CLOEXEC);
  constexpr off_t unlink_byte = 1;  // Part of the format: whoever deletes the file locks it.
  const flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = unlink_byte, .l_len = 1, .l_pid = 0};
  ASSERT_EQ(fcntl(file, F_OFD_SETLK, &lock), 0);
  group.reset();
  EXPECT_VERDICT("unavailable", client.create("name: 'g'"));
  close(file);
  EXPECT_TRUE(eventually([&] { return client.create("name: 'g'").status.ok(); }));
}

TEST_F(DaemonUpkeep, ExpiredAndAbandonedObjectsAreDeletedAndOthersKept) {
  client.create("name: 'brief' linger { nanos: 50000000 }");
  client.create("name: 'kept'");
  write_file(directory / "foreign", "mine");
  Child([] {
    const auto group = WaitGroup::create("abandoned");
    die();
  }).wait();
  EXPECT_TRUE(eventually([&] { return directory.files() == std::vector<std::string>{"foreign", "kept"}; }));
  EXPECT_TRUE(logs("\"abandoned\": it expired"));
}

TEST_F(DaemonUpkeep, AMappingThatTheDaemonKeepsDoesNotKeepAGroupAlive) {
  std::optional group = WaitGroup::create("g", 2);
  EXPECT_EQ(client.done("name: 'g'")->count(), 1);
  group.reset();
  EXPECT_VERDICT("not_found", client.done("name: 'g'"));
}

TEST_F(DaemonUpkeep, EachCallJudgesTheFileThatNowHasTheName) {
  const auto other = WaitGroup::create("other", 9);
  const auto first = WaitGroup::create("g", 9);
  EXPECT_EQ(client.done("name: 'g'")->count(), 8);
  std::filesystem::remove(directory / "g");
  std::optional second = WaitGroup::create("g", 5);
  EXPECT_EQ(client.done("name: 'g'")->count(), 4);
  EXPECT_EQ(client.done("name: 'other'")->count(), 8);
  second.reset();
  EXPECT_VERDICT("not_found", client.done("name: 'g'"));
}

TEST_F(DaemonUpkeep, TheDaemonsOwnEventsComeToAnEnd) {
  client.create("name: 'g'");
  hold_task("g", "w").kill();
  ASSERT_TRUE(logs("died"));
  const int events = inotify_init1(IN_NONBLOCK);
  inotify_add_watch(events, (directory / "g").c_str(), IN_OPEN);
  EXPECT_TRUE(eventually([&] {
    std::this_thread::sleep_for(200ms);
    std::array<char, 4096> buffer{};
    return read(events, buffer.data(), buffer.size()) < 0;
  }));
  close(events);
}

TEST_F(DaemonUpkeep, ADeathWhoseEventWasDroppedIsRecovered) {
  int queue_length = 0;
  std::ifstream("/proc/sys/fs/inotify/max_queued_events") >> queue_length;
  if (queue_length > 1 << 20) GTEST_SKIP() << "the inotify queue is too long to fill";
  const auto group = WaitGroup::create("g");
  Child worker = hold_task("g", "w");
  daemon.process().stop();
  // Two names in turn, since equal neighbours merge.
  for (int event = 0; event <= queue_length; ++event)
    write_file(directory / (event % 2 == 0 ? ".a" : ".b"), "");
  worker.kill();
  daemon.process().resume();
  EXPECT_TRUE(logs("inotify dropped events"));
  EXPECT_TRUE(logs(R"("g": "w")"));
}

TEST_F(DaemonUpkeep, ADamagedSegmentFailsItsOwnCallersAndNoOthers) {
  const std::vector<std::function<void(const std::filesystem::path&)>> damages{
      [](const auto& path) { std::filesystem::resize_file(path, 0); },
      [](const auto& path) { write_file(path, std::string(600, '\0')); },
      [](const auto& path) { std::fstream(path) << std::string(8192, '\xff'); },
      [](const auto& path) { std::fstream(path).seekp(64) << std::string(8192, '\xa5'); }};
  client.create("name: 'sound'");
  for (int round = 0; const auto& damage : damages) {
    const std::string name = std::to_string(++round);
    SCOPED_TRACE(name);
    client.create(field("name", name));
    const std::string lease = client.start(field("name", name) + "ttl { seconds: 600 }")->lease();
    auto wait = client.begin_wait(field("name", name));
    ASSERT_TRUE(has_waiters(name, 1));
    daemon.process().stop();
    damage(directory / name);
    daemon.process().resume();
    EXPECT_VERDICT("corrupt", wait.get());
    EXPECT_VERDICT("corrupt", client.add(field("name", name) + "delta: 1"));
    EXPECT_THAT(client.renew(field("leases", lease))->expired(), testing::ElementsAre(lease));
    EXPECT_EQ(client.add("name: 'sound' delta: 1")->count(), round);
    EXPECT_VERDICT("OK", client.list(""));
  }
}

TEST_F(DaemonUpkeep, DamagedReceiptsStopNeitherThisDaemonNorTheNext) {
  client.create("name: 'g' request_id: 'c'");
  std::filesystem::resize_file(directory / ".convened.receipts", 0);
  EXPECT_EQ(client.add("name: 'g' delta: 1 request_id: 'a'")->count(), 1);
  daemon.kill();
  write_file(directory / ".convened.receipts", std::string(4096, '\xff'));
  restart();
  EXPECT_EQ(client.add("name: 'g' delta: 1 request_id: 'b'")->count(), 2);
  EXPECT_TRUE(logs("is damaged"));
}

TEST(DaemonScale, MoreGroupsThanItKeepsMappedWorkWithFewDescriptors) {
  constexpr int groups = 5000;
  const TempDir directory;
  Daemon daemon(directory.path(), {}, [] {
    const rlimit few{128, 128};
    setrlimit(RLIMIT_NOFILE, &few);
  });
  Client client(daemon.address());
  for (int group = 0; group < groups; ++group) {
    WaitGroup::open_or_create(std::to_string(group), 2);
    ASSERT_EQ(client.done(field("name", std::to_string(group)))->count(), 1);
  }
  EXPECT_VERDICT("OK", client.done("name: '0'"));
  EXPECT_EQ(client.list("page_size: 9999")->objects_size(), 1000);
}

}  // namespace
}  // namespace convene::test
