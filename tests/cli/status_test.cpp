// What `ls` and `status` show.

#include <unistd.h>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

using namespace std::chrono_literals;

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
                                                    "\\) for [0-9ms]+ \\[cli_test\\], 2 unclaimed\n"),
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
  const std::chrono::duration<double> time = group.status().failures.at(0).time.time_since_epoch();
  EXPECT_EQ(one, (json{{"name", "g"},
                       {"kind", "WaitGroup"},
                       {"count", 2},
                       {"unclaimed", 1},
                       {"waiters", 0},
                       {"failure_count", 1},
                       {"linger", 0},
                       {"size", nullptr},
                       {"phase", nullptr},
                       {"missing", json::array()},
                       {"waiting", json::array()},
                       {"replace_within", 0},
                       {"vacancies", json::array()},
                       {"holders",
                        {{{"pid", getpid()},
                          {"label", label},
                          {"tasks", 1},
                          {"address", ""},
                          {"since", since},
                          {"slot", nullptr},
                          {"slots", json::array()},
                          {"command", "cli_test"},
                          {"stopped", false}}}},
                       {"failures",
                        {{{"pid", getpid()},
                          {"label", "bad"},
                          {"reason", label},
                          {"lost", false},
                          {"address", ""},
                          {"time", time.count()}}}}}));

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

TEST_F(Cli, LsShowsDamagedFilesAndRefusesAMistypedDirectory) {
  create("good");
  write_file(objects() / "bad", "not an object");
  EXPECT_THAT(call({"ls"}).out, ContainsRegex("\ngood +WaitGroup.*\nbad +(corrupt|incompatible) "));
  const Outcome for_programs = call({"ls", "--json"});
  EXPECT_EQ(json::parse(for_programs.out).size(), 1U);
  EXPECT_THAT(for_programs.err, HasSubstr("bad"));
  for (const char* verb : {"ls", "gc"}) EXPECT_TRUE(exits(3, {verb, "--dir", objects() / "typo"}, {"typo"}));
}

TEST_P(CliOnSharedMemory, ABarrierShowsWhoIsMissingAndWhoBrokeIt) {
  const auto step = Barrier::create("step", {"early", "slow", "absent"});
  const auto plain = Barrier::create("plain", 3);
  Member early = step.join("early");
  Member slow = step.join("slow");
  const Member unnamed = plain.join();
  ASSERT_FALSE(early.arrive_and_wait_for(0s));
  EXPECT_THAT(call({"ls"}).out,
              AllOf(ContainsRegex("\nstep +Barrier +3 +0 +0 +missing \"absent\", \"slow\"\n"),
                    ContainsRegex("\nplain +Barrier .*, 2 yet to join\n")));
  EXPECT_THAT(call({"status", "step"}).out,
              AllOf(HasSubstr("phase 0, 2 of 3 joined"),
                    HasSubstr("Not arrived:\n  \"slow\"\nNot joined:\n  \"absent\"\n")));
  EXPECT_THAT(call({"status", "plain"}).out, HasSubstr("Not joined:\n  2 parties with no name\n"));
  EXPECT_EQ(look("step")["phase"], 0);
  slow.fail("out of memory");
  EXPECT_THAT(call({"status", "step"}).out, AllOf(HasSubstr("broken"), HasSubstr("out of memory")));
  EXPECT_THAT(call({"ls"}).out, HasSubstr("broken"));
}

TEST_P(CliOnSharedMemory, AHolderIsShownWithItsCommandAndMarkedWhileItIsStopped) {
  const auto mutex = Mutex::create("m");
  const Handshake locked;
  const Child holder([&] {
    pthread_setname_np(pthread_self(), "odd) \033name");
    mutex.lock();
    locked.post();
    hang();
  });
  locked.wait();
  EXPECT_THAT(call({"status", "m"}).out, HasSubstr(" [odd) \\x1bname]\n"));
  holder.stop();
  EXPECT_THAT(call({"ls"}).out, HasSubstr("name, stopped]\n"));
  EXPECT_EQ(look("m")["holders"].at(0)["stopped"], true);
}

TEST_F(Cli, ASupervisorIsShownAsItsCommandAndLsPrefersAStoppedHolder) {
  create("g");
  ASSERT_TRUE(exits(0, {"go", "g", "--label", "first", "--", "sleep", "100"}));
  ASSERT_TRUE(exits(
      0, {"go", "g", "--label", "second", "--", "sh", "-c", "mkfifo idle; echo $$ >pid; read line <idle"}));
  kill(await_pids("pid").at(0), SIGSTOP);
  EXPECT_TRUE(eventually([] { return call({"ls"}).out.find("[sh, stopped], 1 more") != std::string::npos; }));
  EXPECT_THAT(call({"status", "g"}).out, ContainsRegex("\"first\" [^\n]*\\[sleep\\]\n"));
  EXPECT_TRUE(exits(124, {"wait", "g", "--timeout", "0"}, {"[sh, stopped]"}));
}

TEST_P(CliOnSharedMemory, ProcessesThatWaitForEachOthersLocksArePointedOut) {
  const auto mutex = Mutex::create("m");
  const auto value = Shared<int>::create("v", 0);
  const Handshake holding;
  const Handshake go_on;
  const Child first([&] {
    mutex.lock();
    holding.post();
    go_on.wait();
    const auto guard = value.lock();
  });
  const Child second([&] {
    const auto guard = value.lock();
    holding.post();
    ASSERT_TRUE(eventually([&] { return !mutex.status().holders.empty(); }));
    mutex.lock();
  });
  holding.wait(2);
  const Child bystander([&] { mutex.lock(); });
  await_field("m", "waiters", 2);
  EXPECT_THAT(call({"ls"}).out, Not(HasSubstr("deadlock")));

  go_on.post();
  await_field("v", "waiters", 1);
  const auto pid = [](const Child& child) { return "pid " + std::to_string(child.pid()); };
  const std::string circle = "Likely deadlock:\n  " + pid(second) + " waits for \"m\", which " + pid(first) +
                             " holds\n  " + pid(first) + " waits for \"v\", which " + pid(second) +
                             " holds\n";
  EXPECT_THAT(call({"ls"}).out, testing::EndsWith(circle));
  EXPECT_THAT(call({"status", "v"}).out, HasSubstr(circle));
  EXPECT_EQ(look("v")["waiting"].at(0)["deadlocked"], true);
}

TEST_F(Cli, AProcessThatWaitsForItsOwnLockIsPointedOut) {
  const auto mutex = Mutex::create("m");
  const Child twice([&] {
    mutex.lock();
    mutex.lock();
  });
  Program nested(convene({"lock", "s", "--", "sh", "-c", "convene lock s -- true; true"}));
  await_field("m", "waiters", 1);
  await_field("s", "waiters", 1);
  const std::string outer = "pid " + std::to_string(nested.process().pid());
  EXPECT_THAT(call({"ls"}).out,
              AllOf(HasSubstr("\"m\", which it holds itself"),
                    HasSubstr("under " + outer + ", waits for \"s\", which " + outer + " holds")));
}

TEST_F(Cli, AWaitForASemaphoreIsNoDeadlockWhileOneHolderCanGoOn) {
  const Program busy(convene(with_gate({"lock", "s", "--slots", "2"})));
  await_pids("gate.pid");
  Program nested(convene({"lock", "s", "--", "convene", "lock", "s", "--", "true"}));
  await_field("s", "waiters", 1);
  EXPECT_THAT(call({"status", "s"}).out, Not(HasSubstr("deadlock")));
  write_file("gate", "");
  EXPECT_EQ(nested.process().wait(), 0);
}

}  // namespace
}  // namespace convene::test
