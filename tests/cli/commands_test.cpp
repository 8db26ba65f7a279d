#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, CreatePrintsAUniqueNameForAGroupThatLingersADay) {
  const std::string first = call({"create"}).out;
  ASSERT_TRUE(first.ends_with('\n'));
  EXPECT_NE(call({"create"}).out, first);
  EXPECT_EQ(look(first.substr(0, first.size() - 1))["linger"], 24 * 3600);
}

TEST_P(CliEveryRoute, CreateRefusesAnExistingNameUnlessThatIsOk) {
  EXPECT_EQ(call({"create", "g", "--count", "3", "--linger", "forever"}).out, "g\n");
  EXPECT_TRUE(exits(4, {"create", "g"}, {"already exists"}));
  EXPECT_EQ(call({"create", "g", "--count", "9", "--exist-ok"}).out, "g\n");
  EXPECT_EQ(look("g")["count"], 3);
  EXPECT_EQ(look("g")["linger"], nullptr);
}

TEST_P(CliEveryRoute, AddAndDoneCountBothWaysAndNeverBelowZero) {
  create("g");
  EXPECT_TRUE(exits(0, {"add", "g"}));
  EXPECT_TRUE(exits(0, {"add", "g", "010"}));
  EXPECT_TRUE(exits(0, {"add", "g", "-2"}));
  EXPECT_TRUE(exits(0, {"done", "g"}));
  EXPECT_TRUE(exits(4, {"add", "g", "-9"}));
  EXPECT_TRUE(exits(4, {"add", "g", "2147483647"}));
  EXPECT_EQ(look("g")["count"], 8);
}

TEST_P(CliEveryRoute, AMissingNameIsNeverAnEmptyGroup) {
  for (const char* verb : {"add", "done", "clear", "wait", "status", "rm"}) {
    EXPECT_TRUE(exits(3, {verb, "typo"}, {"typo"}));
  }
  for (const char* verb : {"go", "run"})
    EXPECT_TRUE(exits(3, {verb, "typo", "--", "touch", "ran"}, {"typo"}));
  EXPECT_TRUE(exits(3, {"status", "typo", "--appear-timeout", "10ms"}));
  EXPECT_TRUE(exits(2, {"done", "../g"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
}

TEST_P(CliEveryRoute, AppearTimeoutWaitsForTheName) {
  Program worker(convene({"run", "g", "--appear-timeout", "1m", "--", "true"}));
  Program waiter(convene({"--appear-timeout", "1m", "wait", "g"}));
  Program looker(convene({"status", "g", "--appear-timeout", "1m"}));
  EXPECT_TRUE(exits(3, {"wait", "g", "--appear-timeout", "50ms"}));
  EXPECT_TRUE(exits(0, {"create", "g", "--count", "1"}));
  for (Program* program : {&worker, &waiter, &looker})
    EXPECT_EQ(program->process().wait(), 0) << program->err();
}

TEST_P(CliEveryRoute, AWaitIsSilentInAPipe) {
  create("g", 1);
  Program waiter(convene({"wait", "g"}));
  await_field("g", "waiters", 1);
  EXPECT_TRUE(exits(0, {"done", "g"}));
  EXPECT_EQ(waiter.process().wait(), 0);
  EXPECT_EQ(waiter.out() + waiter.err(), "");
}

TEST_P(CliEveryRoute, AWaitEndsWith130WhenInterruptedAndWith3WhenItsGroupIsRemoved) {
  create("g", 1);
  Program interrupted(convene({"wait", "g"}));
  Program bereft(convene({"wait", "g"}));
  await_field("g", "waiters", 2);
  interrupted.process().signal(SIGINT);
  EXPECT_EQ(interrupted.process().wait(), 130);
  await_field("g", "waiters", 1);
  EXPECT_TRUE(exits(0, {"rm", "g"}));
  EXPECT_EQ(bereft.process().wait(), 3);
  EXPECT_THAT(bereft.err(), HasSubstr("removed"));
}

TEST_P(CliEveryRoute, FailuresAreListedUntilTheyAreCleared) {
  create("g");
  ASSERT_TRUE(exits(0, with_gate({"go", "g"})));
  ASSERT_TRUE(exits(0, {"go", "g", "--label", "disk", "--", "false"}));
  EXPECT_TRUE(exits(1, {"wait", "g", "--fail-fast"}, {"\"disk\"", "status 1", "convene clear g"}));
  write_file("gate", "");
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"1 task", "\"disk\""}));
  EXPECT_THAT(call({"clear", "g"}).out, HasSubstr("status 1"));
  EXPECT_TRUE(exits(0, {"wait", "g", "--timeout", "0"}));
}

TEST_P(CliEveryRoute, AfterAFailureAWaitSaysHowManyNeverRanOrKeepsGoing) {
  create("g", 3);
  ASSERT_TRUE(exits(1, {"run", "g", "--", "false"}));
  Program patient(convene({"wait", "g", "--keep-going"}));
  await_field("g", "waiters", 1);
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"2 units never ran", "--keep-going"}));
  EXPECT_TRUE(exits(0, {"run", "g", "--", "true"}));
  EXPECT_TRUE(patient.process().running());
  EXPECT_TRUE(exits(0, {"done", "g"}));
  EXPECT_EQ(patient.process().wait(), 1);
  EXPECT_THAT(patient.err(), Not(HasSubstr("never ran")));
}

TEST_P(CliOnSharedMemory, FailuresBeyondThoseKeptAreCounted) {
  const auto group = WaitGroup::create("g");
  for (int task = 0; task < 70; ++task) group.start("t").fail("no");
  EXPECT_TRUE(exits(1, {"wait", "g"}, {"70 tasks", "and 6 more"}));
}

TEST_P(CliOnSharedMemory, OfEightWorkersOneExitsWithoutDoneAndATimeoutListsTheTwoThatStall) {
  const auto group = WaitGroup::create("g", 8);
  const Handshake claimed;
  std::vector<Child> workers;
  workers.reserve(8);
  for (int rank = 0; rank < 8; ++rank) {
    workers.emplace_back([&] {
      Task task = group.claim(std::string("rank-") += std::to_string(rank));
      claimed.post();
      if (rank == 0) _exit(0);
      if (rank > 5) hang();
      task.done();
    });
  }
  claimed.wait(8);
  for (std::size_t rank = 0; rank <= 5; ++rank) EXPECT_EQ(workers[rank].wait(), 0);
  ASSERT_TRUE(eventually([&] { return group.status().count == 2; }));

  const Outcome outcome = call({"wait", "g", "--timeout", "100ms"});
  EXPECT_EQ(outcome.status, 124);
  EXPECT_THAT(outcome.err,
              AllOf(ContainsRegex("Waiting for:\n.*rank-6.*Failed:\n  \"rank-0\" .* was lost"),
                    ContainsRegex("Waiting for:\n.*rank-7.*Failed:"), Not(ContainsRegex("rank-[1-5]"))));
}

TEST_F(Cli, GcDeletesOnlyWhatHasExpired) {
  EXPECT_TRUE(exits(0, {"create", "kept"}));
  Child([] {
    const auto group = WaitGroup::create("dropped");
    die();
  }).wait();
  EXPECT_TRUE(eventually([] { return call({"gc"}).out == "deleted 1 expired object\n"; }));
  EXPECT_EQ(objects().files(), Words{"kept"});
}

TEST_F(Cli, TheAdviceOfAFailedWaitWorksAsPrinted) {
  const std::string directory = objects() / "two words";
  const Outcome failed = shell("cd '" + objects().path().native() + R"('
    convene --dir 'two words' create g; convene --dir 'two words' go g -- false; convene --dir 'two words' wait g)");
  const std::string advice = failed.err.substr(failed.err.find("run: ") + 5);
  EXPECT_EQ(shell("cd '" + objects().path().native() + "'; " + advice).status, 0);
  EXPECT_TRUE(exits(0, {"wait", "g", "--dir", directory}));
}

TEST_F(Cli, OutputThatCannotBeWrittenIsAnError) {
  for (const char* script : {"convene create >/dev/full", "convene ls >&-"}) {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 4);
    EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
  }
}

}  // namespace
}  // namespace convene::test
