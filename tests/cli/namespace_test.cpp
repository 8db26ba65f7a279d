// The command line in containers: as PID 1, and with a /proc that is missing or not its own.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

class CliInNamespaces : public Cli {
 protected:
  void SetUp() override {
    if (run(unshared({"--mount-proc"}, {"true"})).status != 0)
      GTEST_SKIP() << "needs user and PID namespaces";
    create("g", 1);
  }

  static Words unshared(Words options, const Words& command) {
    options.insert(options.begin(), {"unshare", "--map-root-user", "--pid", "--kill-child"});
    options.insert(options.end(), command.begin(), command.end());
    return options;
  }

  static pid_t pid_1_of(Program& unshare) {
    const std::string pid = std::to_string(unshare.process().pid());
    return std::stoi(read_file("/proc/" + pid + "/task/" + pid + "/children"));
  }
};

TEST_F(CliInNamespaces, AWaitThatIsPid1EndsAtSigterm) {
  Program container(unshared({"--mount-proc"}, convene({"wait", "g"})));
  await_field("g", "waiters", 1);
  kill(pid_1_of(container), SIGTERM);
  EXPECT_EQ(container.process().wait(), 128 + SIGTERM);
}

TEST_F(CliInNamespaces, ARunThatIsPid1StopsItsTreeWhoseverProcItSees) {
  for (const Words& options : {Words{"--mount-proc"}, Words{}}) {
    const std::string worker = "trap 'touch saved; exit' TERM; echo >up; " + until_exists("never");
    Program container(unshared(options, convene({"run", "g", "--", "sh", "-c", "(" + worker + ") | cat"})));
    await_pids("up");
    kill(pid_1_of(container), SIGTERM);
    EXPECT_EQ(container.process().wait(), 128 + SIGTERM) << container.err();
    EXPECT_EQ(shell("rm up saved; convene add g").status, 0);
  }
}

TEST_F(CliInNamespaces, GoRefusesToBePid1) {
  const Outcome outcome = run(unshared({"--mount-proc"}, convene({"go", "g", "--", "true"})));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("use `run`"));
}

// Both holders are PID 1 to themselves, and use the same object.
TEST_F(CliInNamespaces, APidFromAnotherNamespaceIsNotLookedUp) {
  const Program foreign(
      unshared({"--mount-proc"}, convene({"run", "g", "--label", "far", "--", "sleep", "100"})));
  await_field("g", "unclaimed", 0);
  EXPECT_EQ(look("g")["holders"].at(0)["pid"], 1);
  EXPECT_EQ(look("g")["holders"].at(0)["command"], nullptr);
  const Outcome inside = run(unshared(
      {"--mount-proc"},
      convene({"run", "g", "--start", "--label", "near", "--", "sh", "-c", "convene status g; true"})));
  EXPECT_THAT(inside.out, AllOf(ContainsRegex("\"far\" \\(pid 1\\) for [0-9ms]+\n"),
                                ContainsRegex("\"near\" \\(pid 1\\) for [0-9ms]+ \\[sh\\]\n")));
}

#ifndef __SANITIZE_ADDRESS__  // Its runtime needs /proc.
TEST_F(CliInNamespaces, WithNoProcACommandIsRefusedBeforeItsTaskBegins) {
  const Outcome outcome =
      run(unshared({"--mount"}, {"sh", "-c", "mount -t tmpfs none /proc && convene run g -- touch ran"}));
  EXPECT_EQ(outcome.status, 4);
  EXPECT_THAT(outcome.err, HasSubstr("mount /proc"));
  EXPECT_EQ(look("g")["unclaimed"], 1);
  EXPECT_FALSE(std::filesystem::exists("ran"));
}
#endif

}  // namespace
}  // namespace convene::test
