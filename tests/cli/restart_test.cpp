// Carrying on after a failure: `--restarts`, `--then`, retries, replacements and `--fresh`.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

const std::string note_attempt = "echo $$ >attempt$CONVENE_ATTEMPT; ";

TEST_P(CliEveryRoute, RestartsAreOneTaskWithTheSameStreamsAndEndWithTheLastAttempt) {
  create("g", 2);
  const std::string script =
      "echo $CONVENE_ATTEMPT; test $CONVENE_ATTEMPT = 2 && kill -KILL $$; test $CONVENE_ATTEMPT = 3";
  const Outcome third = call({"run", "g", "--restarts", "5", "--", "sh", "-c", script});
  EXPECT_EQ(third.status, 0);
  EXPECT_EQ(third.out, "1\n2\n3\n");
  EXPECT_THAT(third.err, HasSubstr("killed by SIGKILL; restart 2 of 5"));
  EXPECT_EQ(look("g")["failure_count"], 0);

  EXPECT_TRUE(exits(killed, {"run", "g", "--restarts", "1", "--", "sh", "-c", script}));
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"1 task", "SIGKILL"}));
}

TEST_F(Cli, EveryAttemptOfGoHasTheScriptsProcessGroupAndFilesEvenUnderALock) {
  create("g");
  const Outcome outcome = shell(R"sh(
    convene go g --restarts 2 -- convene lock l -- \
      sh -c 'echo $CONVENE_ATTEMPT $(cut -d" " -f5 /proc/$$/stat) >&7; test $CONVENE_ATTEMPT = 3' 7>log 2>&-
    convene wait g
    printf '%s\n' "1 $$" "2 $$" "3 $$" | diff - log)sh");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST_F(Cli, AJobOfGoWithRestartsOutlivesTheCommandThatStartedIt) {
  create("g");
  const std::string job = note_attempt + until_exists("gate") + "; test $CONVENE_ATTEMPT = 2";
  EXPECT_TRUE(exits(killed, {"lock", "l", "--", "sh", "-c",
                             "convene go g --restarts 1 -- sh -c \"$0\"; kill -KILL $$", job}));
  write_file("gate", "");
  EXPECT_TRUE(exits(0, {"wait", "g"}));
  await_pids("attempt2");
}

TEST_F(Cli, TheNextAttemptBeginsWhenTheLastOnesLeftoversAreGone) {
  create("g", 1);
  const std::string script =
      "test $CONVENE_ATTEMPT = 2 && { ! kill -0 $(cat left); exit; }\n"
      "sh -c 'trap \"\" TERM; echo $$ >left; exec sleep 100' &\n" +
      until_exists("left") + "; exit 1";
  EXPECT_TRUE(exits(0, {"run", "g", "--restarts", "1", "--grace", "100ms", "--", "sh", "-c", script}));
}

TEST_F(Cli, AStopThatWasAskedForIsNotRestarted) {
  create("g");
  const std::string script = "trap 'exit 1' TERM INT; " + note_attempt + until_exists("never");
  for (const int number : {SIGTERM, SIGINT, SIGHUP, 0}) {
    Program job(convene({"run", "g", "--start", "--restarts", "9", "--", "sh", "-c", script}));
    await_pids("attempt1");
    number != 0 ? job.process().signal(number) : remove("g");
    EXPECT_EQ(job.process().wait(), number == 0 ? 3 : number == SIGHUP ? 128 + SIGHUP : 1);
    EXPECT_FALSE(std::filesystem::exists("attempt2")) << number;
    std::filesystem::remove("attempt1");
  }
}

TEST_F(Cli, ACrashAfterAReloadIsRestartedAndCtrlCOfTheScriptEndsALaterAttemptOfGo) {
  create("g");
  const std::string job =
      "trap 'echo >reloaded' HUP; trap 'exit 1' INT; " + note_attempt + until_exists("never");
  Program script({"sh", "-c", "convene go g --restarts 9 -- sh -c \"$0\"; exec sleep 100", job});
  const pid_t first = await_pids("attempt1").at(0);
  kill(look("g")["holders"][0]["pid"].get<pid_t>(), SIGHUP);
  await_pids("reloaded");
  kill(first, SIGTERM);
  await_pids("attempt2");
  kill(-script.process().pid(), SIGINT);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"exited with status 1"}));
  EXPECT_FALSE(std::filesystem::exists("attempt3"));
}

TEST_P(CliEveryRoute, ThenReportsALaterEndAndItsRemovalStopsTheProgram) {
  create("boot");
  create("services");
  for (const std::string name : {"crash", "stay"}) {
    ASSERT_TRUE(exits(0, {"go", "boot", "--label", name, "--until-ready", "--then", "services", "--ttl", "3",
                          "--", "sh", "-c", "echo $$ >$0; convene ready; exec sleep 100", name}));
  }
  EXPECT_TRUE(exits(0, {"wait", "boot"}));
  EXPECT_EQ(look("services")["count"], 2);
  ASSERT_TRUE(exits(0, {"rm", "boot"}));
  kill(await_pids("crash").at(0), SIGKILL);
  EXPECT_TRUE(exits(1, {"wait", "services", "--fail-fast"}, {"1 task", "\"crash\"", "SIGKILL"}));
  EXPECT_FALSE(are_gone(await_pids("stay")));
  ASSERT_TRUE(exits(0, {"rm", "services"}));
  EXPECT_TRUE(eventually([&] { return are_gone(await_pids("stay")); }));
}

TEST_P(CliEveryRoute, ThenIsRefusedWithItsCauseOrFailsTheFirstTask) {
  create("boot", 1);
  const auto run_then = [](const std::string& group) {
    return Words{
        "run", "boot", "--until-ready", "--then", group, "--", "sh", "-c", "convene ready; exec sleep 100"};
  };
  EXPECT_TRUE(exits(2, {"go", "boot", "--then", "full", "--", "true"}, {"--until-ready"}));
  EXPECT_TRUE(exits(2, run_then("boot"), {"second"}));
  EXPECT_TRUE(exits(3, run_then("full"), {"full"}));
  EXPECT_EQ(look("boot")["unclaimed"], 1);

  ASSERT_TRUE(exits(0, {"create", "full", "--limit", "1"}));
  ASSERT_TRUE(exits(0, with_gate({"go", "full"})));
  EXPECT_TRUE(exits(1, run_then("full"), {"no room"}));
  EXPECT_TRUE(exits(1, {"wait", "boot"}, {"\"full\"", "no room"}));
}

TEST_F(Cli, TheReadySocketIsAPathThatGoesWithItsSupervisorOrItsKeeper) {
  create("boot");
  for (const bool supervisor : {true, false}) {
    Program job(convene({"run", "boot", "--start", "--until-ready", "--", "sh", "-c",
                         "printf %s $NOTIFY_SOCKET >socket; echo $PPID >keeper; exec sleep 100"}));
    const pid_t keeper = await_pids("keeper").at(0);
    EXPECT_TRUE(std::filesystem::is_socket(read_file("socket")));
    kill(supervisor ? job.process().pid() : keeper, SIGKILL);
    EXPECT_TRUE(exits(1, {"wait", "boot"}));
    EXPECT_FALSE(std::filesystem::exists(read_file("socket")));
    std::filesystem::remove("keeper");
  }
}

TEST_P(CliEveryRoute, RunAndGoRetryAFailedMemberAndNothingElse) {
  ASSERT_TRUE(exits(0, {"create", "g", "--member", "a", "--member", "b"}));
  EXPECT_TRUE(exits(1, {"run", "g", "--label", "a", "--", "false"}));
  EXPECT_TRUE(exits(1, {"run", "g", "--label", "b", "--", "false"}));
  EXPECT_TRUE(exits(0, {"run", "g", "--label", "a", "--", "true"}));
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"1 task", "\"b\""}));
  EXPECT_TRUE(exits(0, {"go", "g", "--label", "b", "--", "true"}));
  EXPECT_TRUE(exits(0, {"wait", "g"}));

  EXPECT_TRUE(exits(1, {"run", "g", "--start", "--label", "c", "--", "false"}));
  EXPECT_TRUE(exits(0, {"run", "g", "--start", "--label", "c", "--", "true"}));
  ASSERT_TRUE(exits(0, {"add", "g"}));
  EXPECT_TRUE(exits(0, {"run", "g", "--start", "--label", "c", "--", "true"}));
  EXPECT_EQ(look("g")["unclaimed"], 1);
  EXPECT_EQ(look("g")["failure_count"], 1);
}

TEST_P(CliEveryRoute, AVacancyIsShownUntilItIsFilledOrItsTimeIsUp) {
  ASSERT_TRUE(exits(0, {"create", "g", "--member", "a", "--replace-within", "1h"}));
  EXPECT_TRUE(exits(7, {"run", "g", "--label", "a", "--", "sh", "-c", "exit 7"}));
  const json seen = look("g");
  EXPECT_EQ(seen["replace_within"], 3600);
  EXPECT_EQ(seen["vacancies"][0]["reason"], "exited with status 7");
  EXPECT_GT(seen["vacancies"][0]["time"], 1e9);
  EXPECT_THAT(
      call({"status", "g"}).out,
      AllOf(ContainsRegex("Awaiting a replacement:\n  \"a\" .* status 7 \\(.* ago\\)\nReplace within: 1h")));
  EXPECT_THAT(call({"ls"}).out, ContainsRegex("a replacement, since \"a\" .* ago\\)\n"));
  EXPECT_TRUE(exits(124, {"wait", "g", "--fail-fast", "--timeout", "0"}, {"Awaiting a replacement"}));
  EXPECT_TRUE(exits(0, {"go", "g", "--label", "a", "--", "true"}));
  EXPECT_TRUE(exits(0, {"wait", "g"}));

  ASSERT_TRUE(exits(0, {"create", "h", "--member", "a", "--replace-within", "100ms"}));
  EXPECT_TRUE(exits(1, {"run", "h", "--label", "a", "--", "false"}));
  EXPECT_TRUE(exits(1, {"wait", "h"}, {"\"a\""}));
}

TEST_P(CliEveryRoute, AFreshGroupKeepsNothingOfTheLastRun) {
  const Words fresh{"create", "job", "--member", "a", "--fresh"};
  ASSERT_TRUE(exits(0, fresh));
  ASSERT_TRUE(exits(0, {"run", "job", "--label", "a", "--", "true"}));
  EXPECT_TRUE(exits(4, {"create", "job", "--member", "a"}, {"--fresh"}));
  EXPECT_TRUE(exits(2, {"create", "job", "--fresh", "--limit", "0"}));
  EXPECT_TRUE(exits(0, {"wait", "job"}));

  ASSERT_TRUE(exits(0, fresh));
  EXPECT_TRUE(exits(124, {"wait", "job", "--timeout", "0"}, {"Missing"}));
  ASSERT_TRUE(exits(1, {"run", "job", "--label", "a", "--", "false"}));
  ASSERT_TRUE(exits(0, with_gate({"go", "job", "--ttl", "3"})));
  const std::vector<pid_t> leftover = await_pids("gate.pid");

  ASSERT_TRUE(exits(0, fresh));
  EXPECT_TRUE(eventually([&] { return are_gone(leftover); }));
  ASSERT_TRUE(exits(0, {"run", "job", "--label", "a", "--", "true"}));
  EXPECT_TRUE(exits(0, {"wait", "job"}));

  ASSERT_TRUE(exits(0, {"lock", "gpus", "--", "true"}));
  EXPECT_TRUE(exits(4, {"create", "gpus", "--fresh"}));
  EXPECT_EQ(look("gpus")["kind"], "Semaphore");
}

TEST_P(CliOnSharedMemory, OneDeathReadsAsOne) {
  const auto group = WaitGroup::create("g");
  for (const char* label : {"b", "c", "d"}) group.start(label).fail("stopped because \"a\" was lost");
  group.start("a").fail("the disk is full");
  const std::string report = "  \"a\" [^\n]*the disk is full[^\n]*\n  and 3 that stopped after being told\n";
  EXPECT_THAT(call({"wait", "g"}).err, ContainsRegex("succeed:\n" + report));
  EXPECT_THAT(call({"status", "g"}).out, ContainsRegex("failed\\)\nFailed:\n" + report));
  EXPECT_EQ(look("g")["failures"].size(), 4U);
}

TEST_F(Cli, TheLeftoverThatKeepsANameAliveIsNamed) {
  std::optional<WaitGroup> group = WaitGroup::create("g");
  const Child leftover([] { hang(); });
  group.reset();
  const std::string who = "pid " + std::to_string(leftover.pid()) + " [cli_test]";
  EXPECT_TRUE(exits(4, {"create", "g"}, {"kept open by " + who + ";"}));
  EXPECT_THAT(call({"status", "g"}).out, HasSubstr("Kept open by:\n  " + who + "\nLinger"));
}

}  // namespace
}  // namespace convene::test
