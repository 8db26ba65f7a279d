// How signals and `rm` reach a command.

#include <unistd.h>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

// Writes "worker NAME", a program that logs each SIGTERM and SIGUSR1 in NAME.log. A SIGUSR2 shows that it has
// dealt with all earlier ones, and ends it.
void write_worker() {
  write_file("worker", R"(trap 'echo TERM >>$1.log' TERM; trap 'echo USR1 >>$1.log' USR1; trap 'exit 0' USR2
    mkfifo $1.idle; exec 9<>$1.idle; : >$1.log; echo $$ $PPID >$1.pid
    for ((turn = 0; turn < 5000; turn++)); do read -t 0.02 -u 9; done; exit 99)");
}

testing::AssertionResult logs(const std::string& name, const std::string& lines) {
  if (eventually([&] { return read_file(name + ".log") == lines; })) return testing::AssertionSuccess();
  return testing::AssertionFailure() << name << " logged " << read_file(name + ".log");
}

// CMD is the worker "top". Below it are "near", and "far" in a process group of its own.
Words with_workers(Words arguments) {
  write_worker();
  arguments.insert(arguments.end(), {"--grace", "forever", "--", "bash", "-c",
                                     "bash worker near & set -m; bash worker far & exec bash worker top"});
  return arguments;
}

class CliSignals : public Cli {
 protected:
  CliSignals() { create("g", 1); }

  static pid_t pid_of(const std::string& worker) { return await_pids(worker + ".pid").at(0); }
  static void await_workers() {
    for (const char* worker : {"top", "near", "far"}) pid_of(worker);
  }

  // The supervisor passes signals on in order, so a SIGUSR1 that has arrived proves that no SIGTERM will.
  static void expect_one_sigterm_each(pid_t supervisor) {
    for (const char* worker : {"top", "near", "far"}) EXPECT_TRUE(logs(worker, "TERM\n"));
    kill(supervisor, SIGUSR1);
    EXPECT_TRUE(logs("top", "TERM\nUSR1\n"));
    for (const char* worker : {"top", "near", "far"}) kill(pid_of(worker), SIGUSR2);
    EXPECT_TRUE(exits(0, {"wait", "g"}));
    for (const char* worker : {"near", "far"}) EXPECT_TRUE(logs(worker, "TERM\n"));
  }

  // The supervisor's children: the keeper and the witness, once both have settled down to wait.
  static std::vector<pid_t> helpers_of(pid_t supervisor) {
    const std::string list = "echo $(cat /proc/" + std::to_string(supervisor) + "/task/*/children) >helpers";
    EXPECT_TRUE(eventually([&] { return shell(list).status == 0 && await_pids("helpers").size() == 2; }));
    std::vector<pid_t> helpers = await_pids("helpers");
    for (const pid_t helper : helpers) EXPECT_TRUE(eventually([&] { return state_of(helper) == 'S'; }));
    return helpers;
  }
};

TEST_F(CliSignals, SigtermToTheSupervisorReachesTheWholeTreeOnce) {
  Program supervisor(convene(with_workers({"run", "g"})));
  await_workers();
  supervisor.process().signal(SIGTERM);
  expect_one_sigterm_each(supervisor.process().pid());
}

TEST_F(CliSignals, SigtermToTheProcessGroupReachesTheWholeTreeOnce) {
  Program supervisor(convene(with_workers({"run", "g"})));
  await_workers();
  // Stopped, so that a copy from the supervisor could not merge with the original.
  supervisor.process().stop();
  kill(-supervisor.process().pid(), SIGTERM);
  ASSERT_TRUE(logs("top", "TERM\n"));
  ASSERT_TRUE(logs("near", "TERM\n"));
  supervisor.process().resume();
  expect_one_sigterm_each(supervisor.process().pid());
}

TEST_F(CliSignals, SigtermFromAServiceManagerToEveryProcessIsNotRepeated) {
  Words command = convene(with_workers({"run", "g"}));
  command.insert(command.begin(), {"setsid", "--wait"});
  const Program service(command);
  await_workers();
  const pid_t supervisor = look("g")["holders"].at(0)["pid"];
  for (const pid_t helper : helpers_of(supervisor)) kill(helper, SIGTERM);
  for (const char* worker : {"top", "near", "far"}) {
    kill(pid_of(worker), SIGTERM);
    ASSERT_TRUE(logs(worker, "TERM\n"));
  }
  kill(supervisor, SIGTERM);
  expect_one_sigterm_each(supervisor);
}

TEST_F(CliSignals, SigtermToAllThatShareTheSupervisorsCommandLineIsPassedOn) {
  Program supervisor(convene(with_workers({"run", "g"})));
  await_workers();
  for (const pid_t helper : helpers_of(supervisor.process().pid())) kill(helper, SIGTERM);
  supervisor.process().signal(SIGTERM);
  expect_one_sigterm_each(supervisor.process().pid());
}

TEST_F(CliSignals, SigtermGoesThroughANestedSupervisorOnce) {
  create("inner", 1);
  Program supervisor(
      convene(with_workers({"run", "g", "--grace", "forever", "--", "convene", "run", "inner"})));
  await_workers();
  supervisor.process().signal(SIGTERM);
  expect_one_sigterm_each(supervisor.process().pid());
}

TEST_F(CliSignals, WhenTheCommandDiesOfASignalTheRestIsAskedToStop) {
  for (const int number : {SIGKILL, SIGINT}) {  // A shell's background jobs ignore SIGINT.
    const std::string name = std::to_string(number);
    write_worker();
    ASSERT_TRUE(exits(0, {"go", "g", "--grace", "forever", "--", "sh", "-c", "bash worker $0 & wait", name}));
    kill(await_pids(name + ".pid").at(1), number);
    EXPECT_TRUE(logs(name, "TERM\n"));
    EXPECT_EQ(look("g")["holders"].size(), 1U);
    kill(pid_of(name), SIGUSR2);
    await_field("g", "count", 1);
  }
  EXPECT_THAT(call({"status", "g"}).out, AllOf(HasSubstr("SIGKILL"), HasSubstr("SIGINT")));
}

TEST_P(CliEveryRoute, RunPassesOnSignals) {
  create("g", 7);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH}) {
    std::filesystem::remove("ready");
    const std::string script =
        "trap 'exit 0' " + std::to_string(number) + "; echo >ready; " + until_exists("never");
    Program worker(convene({"run", "g", "--", "sh", "-c", script}));
    await_pids("ready");
    worker.process().signal(number);
    EXPECT_EQ(worker.process().wait(), 0) << number;
  }
  EXPECT_TRUE(exits(0, {"wait", "g"}));
}

TEST_P(CliEveryRoute, WhatOutlastsTheGraceIsKilledButNotAServer) {
  create("g", 1);
  Program worker(convene(
      with_process_tree({"run", "g", "--grace", "0.1", "--", "sh", "-c", "trap '' TERM; exec \"$@\""})));
  const std::vector<pid_t> pids = await_pids("pids");
  worker.process().signal(SIGTERM);
  EXPECT_EQ(worker.process().wait(), killed);
  EXPECT_TRUE(are_gone(pids));
  EXPECT_FALSE(are_gone(await_pids("server")));
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"did not stop within 100ms"}));
}

TEST_P(CliEveryRoute, RmLetsEvenAStoppedCommandCleanUpAndRunExitsWith3) {
  create("g", 1);
  write_worker();
  Program supervisor(
      convene({"run", "g", "--ttl", "4", "--grace", "forever", "--", "sh", "-c", "bash worker w | cat"}));
  const pid_t worker = await_pids("w.pid").at(0);
  kill(worker, SIGSTOP);
  ASSERT_TRUE(eventually([&] { return state_of(worker) == 'T'; }));
  ASSERT_TRUE(exits(0, {"rm", "g"}));
  create("g");
  EXPECT_TRUE(logs("w", "TERM\n"));
  EXPECT_TRUE(supervisor.process().running());
  kill(worker, SIGUSR2);
  EXPECT_EQ(supervisor.process().wait(), 3);
  EXPECT_THAT(supervisor.err(), HasSubstr("removed"));
}

TEST_P(CliEveryRoute, RunExitsWith3IfItsGroupIsRemovedJustBeforeTheCommandEnds) {
  create("g", 1);
  EXPECT_TRUE(exits(3, {"run", "g", "--", "convene", "rm", "g"}, {"removed"}));
}

}  // namespace
}  // namespace convene::test
