// `lock`, `repair`, `signal` and `broadcast`.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, LockMakesItsSemaphoreAndExitsAsItsCommandDoes) {
  EXPECT_EQ(shell("CONVENE_SLOT=9 convene lock s -- printenv CONVENE_SLOT").out, "0\n");
  EXPECT_TRUE(exits(42, {"lock", "s", "--", "sh", "-c", "exit 42"}));
  EXPECT_TRUE(exits(killed, {"lock", "s", "--", "sh", "-c", "kill -9 $$"}));
  EXPECT_TRUE(exits(127, {"lock", "s", "--", "./missing"}, {"./missing"}));
  const json semaphore = look("s");
  EXPECT_EQ(semaphore["kind"], "Semaphore");
  EXPECT_EQ(semaphore["size"], 1);
  EXPECT_EQ(semaphore["count"], 0);
  EXPECT_EQ(semaphore["failure_count"], 0);
  EXPECT_EQ(semaphore["linger"], nullptr);
}

TEST_P(CliEveryRoute, LockWaitsForAFreeSlotOrTimesOutAndNamesTheHolders) {
  const Program first(convene(with_gate({"lock", "s", "--slots", "2", "--label", "first"}, "first")));
  await_pids("first.pid");
  const Program second(convene(with_gate({"lock", "s", "--label", "second"}, "second")));
  await_pids("second.pid");
  EXPECT_TRUE(exits(124, {"lock", "s", "--timeout", "0", "--", "touch", "ran"},
                    {"slot 0: \"first\"", "slot 1: \"second\""}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
  EXPECT_THAT(call({"ls"}).out, ContainsRegex("\ns +Semaphore +2/2 "));
  EXPECT_THAT(call({"status", "s"}).out, HasSubstr("2 of 2 slots taken"));

  Program third(convene({"lock", "s", "--", "printenv", "CONVENE_SLOT"}));
  await_field("s", "waiters", 1);
  write_file("second", "");
  EXPECT_EQ(third.process().wait(), 0);
  EXPECT_EQ(third.out(), "1\n");
}

TEST_P(CliEveryRoute, LockRefusesABadSizeOrKind) {
  create("g");
  EXPECT_TRUE(exits(2, {"lock", "s", "--slots", "0", "--", "touch", "ran"}, {"slots"}));
  EXPECT_TRUE(exits(3, {"lock", "s", "--appear-timeout", "10ms", "--", "touch", "ran"}));
  ASSERT_TRUE(exits(0, {"lock", "s", "--slots", "2", "--", "true"}));
  EXPECT_TRUE(exits(4, {"lock", "s", "--slots", "3", "--", "touch", "ran"}, {"is 2", "is 3"}));
  EXPECT_TRUE(exits(4, {"lock", "g", "--", "touch", "ran"}, {"WaitGroup"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_P(CliEveryRoute, WhenTheSupervisorIsKilledItsTreeIsGoneBeforeThePermitPassesOn) {
  Program holder(convene(with_process_tree({"lock", "s", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  Program next(convene({"lock", "s", "--", "sh", "-c",
                        "read keeper tree <pids; for p in $tree; do if kill -0 $p; then exit 1; fi; done"}));
  await_field("s", "waiters", 1);
  if (GetParam() == Route::local) kill(pids[0], SIGSTOP);  // However slow the keeper is.
  holder.process().kill();
  EXPECT_TRUE(exits(124, {"lock", "s", "--timeout", "200ms", "--", "true"}));
  kill(pids[0], SIGCONT);
  EXPECT_EQ(next.process().wait(), 0);
}

TEST_P(CliEveryRoute, RemovingASemaphoreStopsItsCommands) {
  Program holder(convene({"lock", "s", "--ttl", "4", "--", "sh", "-c",
                          "trap 'touch saved; exit' TERM; echo >up; " + until_exists("never")}));
  await_pids("up");
  EXPECT_TRUE(exits(0, {"rm", "s"}));
  EXPECT_EQ(holder.process().wait(), 3);
  EXPECT_TRUE(std::filesystem::exists("saved"));
}

TEST_F(Cli, LockExcludesTheLibrarysHoldersOfAMutex) {
  const auto mutex = Mutex::create("m");
  mutex.lock();
  EXPECT_TRUE(exits(124, {"lock", "m", "--timeout", "0", "--", "true"}, {"Held by"}));
  EXPECT_TRUE(exits(124, {"repair", "m", "--timeout", "50ms"}, {"Held by"}));
  Program holder(convene(with_gate({"lock", "m"}, "gate", 5)));
  await_field("m", "waiters", 1);
  mutex.unlock();
  await_pids("gate.pid");
  EXPECT_FALSE(mutex.try_lock());
  write_file("gate", "");
  EXPECT_EQ(holder.process().wait(), 5);
  EXPECT_TRUE(mutex.try_lock());
  EXPECT_TRUE(exits(4, {"lock", "m", "--slots", "2", "--", "true"}, {"Mutex"}));
}

TEST_F(Cli, ACommandThatCannotStartLeavesAMutexUsable) {
  const auto mutex = Mutex::create("m");
  EXPECT_TRUE(exits(127, {"lock", "m", "--", "./missing"}));
  EXPECT_TRUE(exits(0, {"lock", "m", "--", "true"}));
}

TEST_F(Cli, ACommandThatIsKilledUnderAMutexLeavesItInNeedOfRepair) {
  const auto mutex = Mutex::create("m");
  const Words crash{"lock", "m", "--", "sh", "-c", "kill -9 $$"};
  ASSERT_TRUE(exits(killed, crash));
  EXPECT_TRUE(exits(1, {"lock", "m", "--", "touch", "ran"}, {"died", "convene repair m"}));
  EXPECT_TRUE(exits(6, {"repair", "m", "--", "sh", "-c", "exit 6"}, {"still needs repair"}));
  EXPECT_TRUE(exits(0, {"repair", "m", "--", "touch", "mended"}));
  EXPECT_TRUE(exits(0, {"repair", "m", "--", "touch", "ran"}, {"needs no repair"}));
  EXPECT_EQ(scratch_.files(), Words{"mended"});

  ASSERT_TRUE(exits(killed, crash));
  EXPECT_TRUE(exits(0, {"repair", "m"}));
  EXPECT_TRUE(mutex.try_lock());
}

TEST_P(CliOnSharedMemory, SignalWakesOneWaiterAndBroadcastAll) {
  const auto changed = Cond::create("c");
  const auto value = Shared<int>::create("v", 0);
  std::vector<Child> waiters;
  waiters.reserve(3);
  for (int count = 1; count <= 3; ++count) {
    waiters.emplace_back([&] {
      auto guard = value.lock();
      changed.wait(guard);
    });
    await_field("c", "waiters", count);
  }
  EXPECT_TRUE(exits(0, {"signal", "c"}));
  EXPECT_EQ(waiters[0].wait(), 0);
  EXPECT_EQ(look("c")["waiters"], 2);
  EXPECT_TRUE(exits(0, {"broadcast", "c"}));
  for (Child& waiter : waiters) EXPECT_EQ(waiter.wait(), 0);
  EXPECT_TRUE(exits(4, {"signal", "v"}, {"Shared"}));
  EXPECT_TRUE(exits(3, {"broadcast", "typo"}));
}

TEST_F(Cli, AMutexIsRefusedThroughADaemonWithTheCure) {
  const Daemon daemon(objects().path());
  const auto mutex = Mutex::create("m");
  setenv("CONVENE_SERVER", daemon.address().c_str(), 1);
  for (const Words& command : {Words{"repair", "m"}, {"lock", "m", "--", "true"}})
    EXPECT_TRUE(exits(2, command, {"--dir"}));
  EXPECT_TRUE(exits(0, {"lock", "m", "--dir", objects().path(), "--", "true"}));
}

TEST_P(CliEveryRoute, SeveralSlotsAreTakenTogetherAndAResizeLetsAWaiterIn) {
  Program first(convene(with_gate({"lock", "gpus", "--slots", "3", "--take", "2"})));
  await_pids("gate.pid");
  EXPECT_EQ(look("gpus")["holders"][0]["slots"], json({0, 1}));
  EXPECT_THAT(call({"status", "gpus"}).out, HasSubstr("2 of 3 slots taken\nHeld by:\n  slots 0,1: "));
  EXPECT_TRUE(exits(2, {"lock", "gpus", "--take", "4", "--", "true"}));

  const Words show{"--", "sh", "-c", "echo $CONVENE_SLOT; echo $CONVENE_TOKEN >>tokens"};
  Words words = convene({"lock", "gpus", "--take", "2", "--label", "second"});
  words.insert(words.end(), show.begin(), show.end());
  Program second(words);
  await_field("gpus", "waiters", 1);
  if (GetParam() != Route::etcd) {  // It keeps no list of waiters.
    EXPECT_THAT(call({"status", "gpus"}).out, HasSubstr("Waiters:\n  \"second\""));
  }
  ASSERT_TRUE(exits(0, {"resize", "gpus", "4"}));
  EXPECT_EQ(second.process().wait(), 0);
  EXPECT_EQ(second.out(), "2,3\n");
  EXPECT_EQ(run(words).status, 0);
  EXPECT_EQ(shell("{ read a; read b; } <tokens; ((0 < a && a < b))").status, 0);
}

TEST_P(CliEveryRoute, ResizeChangesALimitAndRefusesAGroupWithout) {
  ASSERT_TRUE(exits(0, {"create", "jobs", "--limit", "4"}));
  EXPECT_TRUE(exits(0, {"resize", "jobs", "2"}));
  EXPECT_TRUE(exits(4, {"resize", "jobs", "1000000"}, {"16384"}));
  EXPECT_EQ(look("jobs")["size"], 2);
  create("g");
  EXPECT_TRUE(exits(4, {"resize", "g", "2"}, {"limit"}));
  EXPECT_TRUE(exits(3, {"resize", "missing", "2"}));
}

}  // namespace
}  // namespace convene::test
