#include <unistd.h>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, GoReturnsWithItsTaskOnRecordAndTheCommandAsItsLabel) {
  create("g");
  ASSERT_TRUE(exits(0, {"go", "g", "--", "sh", "-c", "exec sleep 100"}));
  const json holders = look("g")["holders"];
  ASSERT_EQ(holders.size(), 1U);
  EXPECT_EQ(holders[0]["label"], "sh -c 'exec sleep 100'");
}

TEST_P(CliEveryRoute, GoPassesOnArgumentsOutputAndOpenFiles) {
  const Outcome outcome = shell(R"(convene create g >/dev/null
    convene go g -- sh -c 'cat <&5; printf "<%s>" "$@"' sh '[a,b]' '' --help -- 5<<<five
    convene wait g)");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "five\n<[a,b]><><--help><-->");
}

TEST_P(CliEveryRoute, GoHoldsNoPipeThatItsCommandHasClosed) {
  create("g");
  EXPECT_EQ(
      shell("said=$(convene go g -- sh -c 'echo hi; exec sleep 100 >&- 2>&- 7>&-' 2>&1 7>&1); echo $said")
          .out,
      "hi\n");
  EXPECT_EQ(look("g")["count"], 1);
}

TEST_P(CliEveryRoute, ACommandThatCannotStartIsReportedAndIsAFailedTask) {
  create("g", 1);
  write_file("plain", "");
  EXPECT_TRUE(exits(127, {"go", "g", "--", "./missing"}, {"./missing", "No such file"}));
  EXPECT_TRUE(exits(126, {"run", "g", "--", "./plain"}, {"./plain", "Permission denied"}));
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"2 tasks", "./missing", "./plain"}));
}

TEST_P(CliEveryRoute, ACommandThatExitsNonZeroOrIsKilledIsAFailedTask) {
  create("g", 3);
  EXPECT_TRUE(exits(0, {"run", "g", "--label", "good", "--", "true"}));
  EXPECT_TRUE(exits(42, {"run", "g", "--label", "bad", "--", "sh", "-c", "exit 42"}));
  EXPECT_TRUE(exits(killed, {"run", "g", "--label", "shot", "--", "sh", "-c", "kill -9 $$"}));
  EXPECT_TRUE(exits(0, {"go", "g", "--", "false"}));
  EXPECT_TRUE(
      exits(1, {"wait", "g"}, {"3 tasks", "\"bad\"", "status 42", "\"shot\"", "SIGKILL", "\"false\""}));
}

TEST_P(CliEveryRoute, RunStartsNothingWithNoUnitToClaim) {
  create("g");
  EXPECT_TRUE(exits(4, {"run", "g", "--", "touch", "ran"}, {"claim"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_P(CliEveryRoute, ACommandInheritsTheSignalsAndFilesOfItsCallerAndNoOthers) {
  create("g", 2);
  for (const char* look : {"grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"}) {
    EXPECT_EQ(shell(std::string("trap '' HUP; convene run g -- ") + look).out,
              shell(std::string("trap '' HUP; ") + look).out);
  }
}

TEST_F(Cli, RunHoldsNoPipeThatItsCommandHasClosed) {
  create("g", 1);
  const std::string command = "exec >&-; " + until_exists("gate");
  EXPECT_EQ(shell("set -o pipefail; convene run g -- sh -c '" + command + "' | { cat; touch gate; }").status,
            0);
}

TEST_F(Cli, RunWorksWithClosedStreamsAndAnIgnoredSigchld) {
  create("g", 1);
  const auto mistreat = [] {
    for (int stream = 0; stream < 3; ++stream) close(stream);
    signal(SIGCHLD, SIG_IGN);
  };
  EXPECT_EQ(run(convene({"run", "g", "--", "sh", "-c", "test -e /proc/$$/fd/0 || exit 7"}), mistreat).status,
            7);
  EXPECT_EQ(run(convene({"go", "g", "--", "./missing"}), mistreat).status, 127);
}

TEST_P(CliEveryRoute, WhenTheSupervisorIsKilledTheWholeTreeIsGoneBeforeTheWaitEnds) {
  create("g", 1);
  Program worker(convene(with_process_tree({"run", "g", "--label", "tree", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  ASSERT_EQ(pids.size(), 4U);
  worker.process().kill();
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"\"tree\"", "lost"}));
  EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
  EXPECT_EQ(state_of(await_pids("server").at(0)), 'S');
}

TEST_F(Cli, ATaskLastsForAsLongAsItsKeeperIsSlowToKill) {
  create("g");
  ASSERT_TRUE(exits(0, with_process_tree({"go", "g"})));
  const std::vector<pid_t> pids = await_pids("pids");
  const pid_t supervisor = look("g")["holders"].at(0)["pid"];
  kill(pids[0], SIGSTOP);
  kill(supervisor, SIGKILL);
  EXPECT_TRUE(exits(124, {"wait", "g", "--timeout", "300ms"}, {"1 running"}));
  kill(pids[0], SIGCONT);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"(pid " + std::to_string(supervisor) + ") was lost"}));
  EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
}

TEST_P(CliEveryRoute, WhenTheKeeperIsKilledTheSupervisorKillsTheTree) {
  create("g", 1);
  Program worker(convene(with_process_tree({"run", "g"})));
  const std::vector<pid_t> pids = await_pids("pids");
  kill(pids[0], SIGKILL);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"SIGKILL"}));
  EXPECT_TRUE(are_gone(pids));
  EXPECT_EQ(worker.process().wait(), killed);
}

TEST_F(Cli, KillingTheProcessGroupOrTerminatingRunLeavesNothingBehind) {
  create("g");
  for (const bool whole_group : {true, false}) {
    std::filesystem::remove("pids");
    ASSERT_TRUE(exits(0, {"add", "g"}));
    Program worker(convene(with_process_tree({"run", "g"})));
    const std::vector<pid_t> pids = await_pids("pids");
    ASSERT_TRUE(eventually([&] { return getsid(pids[0]) == pids[0]; }));
    whole_group ? kill(-worker.process().pid(), SIGKILL) : kill(worker.process().pid(), SIGTERM);
    EXPECT_TRUE(exits(1, {"wait", "g"}));
    EXPECT_TRUE(are_gone({pids.begin() + 1, pids.end()}));
    EXPECT_TRUE(exits(0, {"clear", "g"}));
  }
}

TEST_P(CliOnSharedMemory, DeletingTheFileOfAGroupStopsItsCommands) {
  create("g", 1);
  Program worker(convene(with_process_tree({"run", "g", "--ttl", "3"})));
  const std::vector<pid_t> pids = await_pids("pids");
  ASSERT_TRUE(std::filesystem::remove(objects() / "g"));
  EXPECT_EQ(worker.process().wait(), 3) << worker.err();
  EXPECT_TRUE(are_gone(pids));
}

TEST_F(Cli, KillingASupervisorAlsoEndsTheCommandOfOneThatItRuns) {
  create("outer", 1);
  create("inner", 1);
  Program worker(convene(with_process_tree({"run", "outer", "--", "convene", "run", "inner"})));
  const std::vector<pid_t> pids = await_pids("pids");
  kill(pids[0], SIGSTOP);
  worker.process().kill();
  EXPECT_TRUE(exits(124, {"wait", "outer", "--timeout", "300ms"}));
  kill(pids[0], SIGCONT);
  EXPECT_TRUE(exits(1, {"wait", "outer"}, {"lost"}));
  EXPECT_TRUE(are_gone(pids));
}

TEST_P(CliEveryRoute, WhatACommandLeavesRunningIsLeftAloneAndItsExitCodeDecides) {
  create("g", 1);
  const Outcome outcome = call({"run", "g", "--", "sh", "-c", "sleep 100 & echo $! >pids"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_TRUE(exits(0, {"wait", "g"}));
  EXPECT_THAT(state_of(await_pids("pids").at(0)), testing::AnyOf('R', 'S'));
}

TEST_F(Cli, LeftoversKillStopsThemButNotAServer) {
  create("g", 1);
  EXPECT_TRUE(exits(0, {"run", "g", "--leftovers", "kill", "--", "sh", "-c",
                        "sleep 100 & echo $! $(setsid sh -c 'echo $$; exec sleep 100 >/dev/null' &) >pids"}));
  const std::vector<pid_t> pids = await_pids("pids");
  EXPECT_TRUE(are_gone({pids.at(0)}));
  EXPECT_THAT(state_of(pids.at(1)), testing::AnyOf('R', 'S'));
  EXPECT_TRUE(exits(0, {"wait", "g"}));
}

TEST_F(Cli, LeftoversWaitKeepsTheTaskRunningUntilTheyEndOrAreStopped) {
  create("g", 2);
  const auto leaving = [](const std::string& gate) {
    return convene({"run", "g", "--leftovers", "wait", "--", "sh", "-c",
                    "(" + until_exists(gate) + ") & echo $$ >" + gate + ".pid"});
  };
  Program finishing(leaving("gate"));
  Program stopped(leaving("never"));
  ASSERT_TRUE(
      eventually([] { return are_gone(await_pids("gate.pid")) && are_gone(await_pids("never.pid")); }));
  EXPECT_TRUE(exits(124, {"wait", "g", "--timeout", "1.5"}, {"2 running"}));
  write_file("gate", "");
  EXPECT_EQ(finishing.process().wait(), 0);
  stopped.process().signal(SIGINT);
  EXPECT_EQ(stopped.process().wait(), 1);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"1 task", "what it left running was stopped"}));
}

TEST_F(Cli, ASmallOrUnlimitedStackIsEnough) {
  create("g", 2);
  write_file("script", "echo $#");
  const Outcome outcome = shell(R"(chmod +x script
    (ulimit -s 128; convene run g -- ./script one)
    (ulimit -s hard; convene run g -- ./script $(yes | head -n 150000)))");
  EXPECT_EQ(outcome.out, "1\n150000\n") << outcome.err;
}

TEST_P(CliEveryRoute, ATaskCanStartTasksThatOutliveIt) {
  create("g", 1);
  const Outcome outer = call(with_gate({"run", "g", "--leftovers", "kill", "--", "convene", "go", "g"}));
  EXPECT_EQ(outer.status, 0);
  EXPECT_EQ(outer.err, "");
  EXPECT_EQ(look("g")["count"], 1);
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
  create("g");
  EXPECT_TRUE(exits(0, {"wait", "g"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

}  // namespace
}  // namespace convene::test
