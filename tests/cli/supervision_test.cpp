#include <unistd.h>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliBothWays, GoReturnsWithItsTaskOnRecordAndTheCommandAsItsLabel) {
  const auto group = WaitGroup::create("g");
  ASSERT_TRUE(exits(0, {"go", "g", "--", "sh", "-c", "exec sleep 100"}));
  const Status now = group.status();
  ASSERT_EQ(now.holders.size(), 1U);
  EXPECT_EQ(now.holders[0].label, "sh -c 'exec sleep 100'");
}

TEST_P(CliBothWays, GoPassesOnArgumentsOutputAndOpenFilesButNotItsInput) {
  const Outcome outcome = shell(R"(convene create g >/dev/null
    echo typed | convene go g -- sh -c 'cat; cat <&5; printf "<%s>" "$@"' sh '[a,b]' '' --help -- 5<<<five
    convene wait g)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "five\n<[a,b]><><--help><-->");
}

TEST_P(CliBothWays, GoHoldsNoPipeThatItsCommandHasClosed) {
  const auto group = WaitGroup::create("g");
  EXPECT_EQ(
      shell("said=$(convene go g -- sh -c 'echo hi; exec sleep 100 >&- 2>&- 7>&-' 2>&1 7>&1); echo $said")
          .out,
      "hi\n");
  EXPECT_EQ(group.status().count, 1);
}

TEST_P(CliBothWays, ACommandThatCannotStartIsReportedAndIsAFailedTask) {
  const auto group = WaitGroup::create("g", 1);
  write_file("plain", "");
  EXPECT_TRUE(exits(127, {"go", "g", "--", "./missing"}, {"./missing", "No such file"}));
  EXPECT_TRUE(exits(126, {"run", "g", "--", "./plain"}, {"./plain", "Permission denied"}));
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"2 tasks", "./missing", "./plain"}));
}

TEST_P(CliBothWays, ACommandThatExitsNonZeroOrIsKilledIsAFailedTask) {
  const auto group = WaitGroup::create("g", 3);
  EXPECT_TRUE(exits(0, {"run", "g", "--label", "good", "--", "true"}));
  EXPECT_TRUE(exits(42, {"run", "g", "--label", "bad", "--", "sh", "-c", "exit 42"}));
  EXPECT_TRUE(exits(killed, {"run", "g", "--label", "shot", "--", "sh", "-c", "kill -9 $$"}));
  EXPECT_TRUE(exits(0, {"go", "g", "--", "false"}));
  EXPECT_TRUE(
      exits(1, {"wait", "g"}, {"3 tasks", "\"bad\"", "status 42", "\"shot\"", "SIGKILL", "\"false\""}));
}

TEST_P(CliBothWays, RunStartsNothingWithNoUnitToClaim) {
  const auto group = WaitGroup::create("g");
  EXPECT_TRUE(exits(4, {"run", "g", "--", "touch", "ran"}, {"claim"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_P(CliBothWays, RunPassesOnSignals) {
  const auto group = WaitGroup::create("g", 6);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    std::filesystem::remove("ready");
    const std::string script =
        "sleep 100 & trap 'kill $!; exit 0' " + std::to_string(number) + "; echo >ready; wait";
    Program worker(convene({"run", "g", "--", "sh", "-c", script}));
    await_pids("ready");
    worker.process().signal(number);
    EXPECT_EQ(worker.process().wait(), 0) << number;
  }
  EXPECT_TRUE(exits(0, {"wait", "g"}));
}

TEST_P(CliBothWays, ACommandInheritsTheSignalsAndFilesOfItsCallerAndNoOthers) {
  const auto group = WaitGroup::create("g", 2);
  for (const char* look : {"grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"}) {
    EXPECT_EQ(shell(std::string("trap '' HUP; convene run g -- ") + look).out,
              shell(std::string("trap '' HUP; ") + look).out);
  }
}

TEST_F(Cli, RunWorksWithClosedStreamsAndAnIgnoredSigchld) {
  const auto group = WaitGroup::create("g", 1);
  const auto mistreat = [] {
    for (int stream = 0; stream < 3; ++stream) close(stream);
    signal(SIGCHLD, SIG_IGN);
  };
  EXPECT_EQ(run(convene({"run", "g", "--", "sh", "-c", "exit 7"}), mistreat).status, 7);
  EXPECT_EQ(run(convene({"go", "g", "--", "./missing"}), mistreat).status, 127);
}

TEST_P(CliBothWays, WhenTheSupervisorIsKilledTheWholeTreeIsGoneBeforeTheWaitEnds) {
  const auto group = WaitGroup::create("g", 1);
  Program worker(convene(with_process_tree({"run", "g", "--label", "tree", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  ASSERT_EQ(pids.size(), 5U);
  worker.process().kill();
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"\"tree\"", "lost"}));
  EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
}

TEST_F(Cli, ATaskLastsForAsLongAsItsKeeperIsSlowToKill) {
  const auto group = WaitGroup::create("g");
  ASSERT_TRUE(exits(0, with_process_tree({"go", "g"})));
  const std::vector<pid_t> pids = await_pids("pids");
  const pid_t supervisor = group.status().holders.at(0).pid;
  kill(pids[0], SIGSTOP);
  kill(supervisor, SIGKILL);
  EXPECT_TRUE(exits(124, {"wait", "g", "--timeout", "300ms"}, {"1 running"}));
  kill(pids[0], SIGCONT);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"(pid " + std::to_string(supervisor) + ") was lost"}));
  EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
}

TEST_P(CliBothWays, WhenTheKeeperIsKilledTheSupervisorKillsTheTree) {
  const auto group = WaitGroup::create("g", 1);
  Program worker(convene(with_process_tree({"run", "g"})));
  const std::vector<pid_t> pids = await_pids("pids");
  kill(pids[0], SIGKILL);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"SIGKILL"}));
  EXPECT_TRUE(are_gone(pids));
  EXPECT_EQ(worker.process().wait(), killed);
}

TEST_F(Cli, KillingTheProcessGroupOrTerminatingRunLeavesNothingBehind) {
  const auto group = WaitGroup::create("g");
  for (const bool whole_group : {true, false}) {
    std::filesystem::remove("pids");
    group.add();
    Program worker(convene(with_process_tree({"run", "g"})));
    const std::vector<pid_t> pids = await_pids("pids");
    ASSERT_TRUE(eventually([&] { return getsid(pids[0]) == pids[0]; }));
    whole_group ? kill(-worker.process().pid(), SIGKILL) : kill(worker.process().pid(), SIGTERM);
    EXPECT_TRUE(exits(1, {"wait", "g"}));
    EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
    group.clear_failures();
  }
}

TEST_P(CliBothWays, RemovingAGroupOrDeletingItsFileKillsItsCommands) {
  for (const bool behind_its_back : {false, true}) {
    std::filesystem::remove("pids");
    ASSERT_TRUE(exits(0, {"create", "g", "--count", "1"}));
    Program worker(convene(with_process_tree({"run", "g", "--ttl", "3"})));
    const std::vector<pid_t> pids = await_pids("pids");
    EXPECT_TRUE(behind_its_back ? std::filesystem::remove(objects_ / "g") : call({"rm", "g"}).status == 0);
    EXPECT_EQ(worker.process().wait(), GetParam() ? 4 : 3) << worker.err();
    EXPECT_THAT(worker.err(), HasSubstr("whose task is over"));
    EXPECT_TRUE(are_gone(pids));
  }
}

TEST_F(Cli, WhatACommandLeavesRunningIsKilledButAServerThatItStartedIsNot) {
  const auto group = WaitGroup::create("g", 1);
  EXPECT_TRUE(exits(1,
                    {"run", "g", "--", "sh", "-c",
                     "sleep 100 & echo $! $(setsid sh -c 'echo $$; exec sleep 100 >/dev/null' &) >pids"},
                    {"left running"}));
  const std::vector<pid_t> pids = await_pids("pids");
  EXPECT_TRUE(are_gone({pids.at(0)}));
  EXPECT_EQ(kill(pids.at(1), SIGKILL), 0);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"what it left running was killed"}));
}

TEST_P(CliBothWays, ATaskCanStartTasksThatOutliveIt) {
  const auto group = WaitGroup::create("g", 1);
  const Outcome outer = shell(R"(convene run g -- convene go g -- \
    timeout 100 sh -c 'until test -e gate; do sleep 0.02; done')");
  EXPECT_EQ(outer.status, 0);
  EXPECT_EQ(outer.err, "");
  EXPECT_EQ(group.status().count, 1);
  write_file("gate", "");
  EXPECT_TRUE(exits(0, {"wait", "g"}));
}

TEST_F(Cli, AGoThatIsKilledWhileItWaitsForTheNameNeverRunsItsCommand) {
  Program early({"bash", "-c", R"(
    exec 7>lock; flock 7
    convene go g --appear-timeout 1m -- touch ran & exec 7>&-
    until grep -qs "^PPid:.$!$" /proc/[0-9]*/status; do sleep 0.01; done
    kill $!; flock lock true)"});
  EXPECT_EQ(early.process().wait(), 0);
  const auto group = WaitGroup::create("g");
  EXPECT_TRUE(exits(0, {"wait", "g"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

}  // namespace
}  // namespace convene::test
