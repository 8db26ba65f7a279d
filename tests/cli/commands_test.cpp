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

TEST_P(CliOnSharedMemory, LsAndStatusSayWhoIsAwaitedForEveryKind) {
  const auto group = WaitGroup::create("group", 2);
  const Task task = group.start("compile");
  const auto changed = Cond::create("changed");
  auto value = Shared<int>::create("value", 0);
  auto broken = Mutex::create("broken");
  Child victim([&] {
    broken.lock();
    die();
  });
  victim.wait();
  const Child sleeper([&] {
    auto guard = value.lock();
    changed.wait(guard);
  });
  await_field("changed", "waiters", 1);
  const auto guard = value.lock();
  ASSERT_TRUE(eventually([&] { return broken.status().failure_count == 1; }));
  const std::string me = "pid " + std::to_string(getpid());

  EXPECT_THAT(call({"ls"}).out, AllOf(ContainsRegex("\nbroken +Mutex +- +1 +0 +repair, since pid " +
                                                    std::to_string(victim.pid())),
                                      ContainsRegex("\nchanged +Cond +- +- +1 for [0-9ms]+ +a signal\n"),
                                      ContainsRegex("\ngroup +WaitGroup +3 +0 +0 +\"compile\" \\(" + me +
                                                    "\\) for [0-9ms]+, 2 unclaimed\n"),
                                      ContainsRegex("\nvalue +Shared +- +- +0 +" + me)));
  EXPECT_THAT(call({"status", "group"}).out,
              AllOf(HasSubstr("1 running, 2 unclaimed"), HasSubstr("\"compile\"")));
  EXPECT_THAT(call({"status", "changed"}).out,
              HasSubstr("Waiters:\n  pid " + std::to_string(sleeper.pid()) + " for "));
  EXPECT_THAT(call({"status", "value"}).out, HasSubstr("Held by:\n  " + me));
  EXPECT_THAT(call({"status", "broken"}).out, HasSubstr("needs repair"));
  EXPECT_TRUE(exits(4, {"done", "changed"}, {"Cond"}));
  EXPECT_TRUE(exits(0, {"rm", "broken"}));
}

TEST_P(CliOnSharedMemory, JsonCarriesTheTextThatTerminalsAreSpared) {
  EXPECT_EQ(call({"ls", "--json"}).out, "[]\n");
  const std::string label = "\033[2J\"é\"\n\xc2\x9b";
  const auto group = WaitGroup::create("g", 1);
  const auto other = WaitGroup::create("h");
  const Task task = group.start(label);
  group.start("bad").fail(label);

  const auto all = json::parse(call({"ls", "--json"}).out);
  ASSERT_EQ(all.size(), 2U);
  auto one = json::parse(call({"status", "g", "--json"}).out);
  EXPECT_EQ(one, all[0]);
  const auto since = group.status().holders.at(0).since.time_since_epoch().count();
  EXPECT_EQ(
      one,
      (json{{"name", "g"},
            {"kind", "WaitGroup"},
            {"count", 2},
            {"unclaimed", 1},
            {"waiters", 0},
            {"failure_count", 1},
            {"linger", 0},
            {"waiting", json::array()},
            {"holders",
             {{{"pid", getpid()}, {"label", label}, {"tasks", 1}, {"address", ""}, {"since", since}}}},
            {"failures",
             {{{"pid", getpid()}, {"label", "bad"}, {"reason", label}, {"lost", false}, {"address", ""}}}}}));

  for (const Words& command :
       {Words{"ls"}, {"status", "g"}, {"ls", "--json"}, {"wait", "g", "--timeout", "0"}, {"clear", "g"}}) {
    const Outcome outcome = call(command);
    EXPECT_THAT(outcome.out + outcome.err,
                AllOf(HasSubstr("[2J"), Not(HasSubstr("\033")), Not(HasSubstr("\xc2\x9b"))));
  }
}

TEST_P(CliEveryRoute, AWatchInAPipePrintsEachChangeUntilTheObjectEnds) {
  create("g", 7);
  Program watch(convene({"status", "g", "--watch", "--json"}));
  ASSERT_TRUE(eventually([&] { return watch.out().find("\"count\":7") != std::string::npos; }));
  EXPECT_TRUE(exits(0, {"done", "g"}));
  ASSERT_TRUE(eventually([&] { return watch.out().find("\"count\":6") != std::string::npos; }));
  EXPECT_TRUE(exits(0, {"rm", "g"}));
  EXPECT_EQ(watch.process().wait(), 3);
  EXPECT_EQ(std::ranges::count(watch.out(), '\n'), 2);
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

TEST_F(Cli, LsShowsDamagedFilesAndRefusesAMistypedDirectory) {
  create("good");
  write_file(objects() / "bad", "not an object");
  EXPECT_THAT(call({"ls"}).out, ContainsRegex("\ngood +WaitGroup.*\nbad +(corrupt|incompatible) "));
  const Outcome for_programs = call({"ls", "--json"});
  EXPECT_EQ(json::parse(for_programs.out).size(), 1U);
  EXPECT_THAT(for_programs.err, HasSubstr("bad"));
  for (const char* verb : {"ls", "gc"}) EXPECT_TRUE(exits(3, {verb, "--dir", objects() / "typo"}, {"typo"}));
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

TEST_P(CliEveryRoute, TheRecipesOfTheManualRun) {
  const std::string page = read_file(CONVENE_SOURCE_DIR "/docs/cli.md");
  const std::string fence = "```sh\n";
  int recipes = 0;
  for (std::size_t at = 0; (at = page.find(fence, at)) != std::string::npos; ++recipes) {
    at += fence.size();
    const std::string script = page.substr(at, page.find("```", at) - at);
    const Outcome outcome = shell("rm -f *.gz; echo a >a.log; echo b >b.log\n" + script + "test -e b.log.gz");
    EXPECT_EQ(outcome.status, 0) << script << outcome.err;
  }
  EXPECT_GE(recipes, 2);
}

}  // namespace
}  // namespace convene::test
