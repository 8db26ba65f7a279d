#include <list>
#include <random>

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, OnceRunsUntilItHasSucceededWhileOthersWait) {
  EXPECT_TRUE(exits(7, {"once", "m", "--", "sh", "-c", "exit 7"}));
  EXPECT_TRUE(exits(127, {"once", "m", "--", "./missing"}));
  ASSERT_TRUE(exits(0, {"clear", "m"}));
  Program runner(convene(with_gate({"once", "m"})));
  await_pids("gate.pid");
  EXPECT_TRUE(exits(124, {"once", "m", "--timeout", "0", "--", "touch", "ran"}, {"\"once\""}));
  Program waiter(convene({"once", "m", "--", "touch", "ran"}));
  await_field("m", "waiters", 1);
  write_file("gate", "");
  EXPECT_EQ(runner.process().wait(), 0);
  EXPECT_EQ(waiter.process().wait(), 0);
  EXPECT_TRUE(exits(0, {"once", "m", "--", "touch", "ran"}));
  EXPECT_FALSE(std::filesystem::exists("ran"));

  ASSERT_TRUE(exits(0, {"rm", "m"}));
  EXPECT_TRUE(exits(0, {"once", "m", "--", "touch", "anew"}));
  EXPECT_TRUE(std::filesystem::exists("anew"));
  create("plain");
  EXPECT_TRUE(exits(4, {"once", "plain", "--", "touch", "ran"}));
}

// Each run takes a file lock that its children keep, so a second run beside any of them would be noted.
TEST_P(CliOnSharedMemory, OnceUnderKilledRunnersNeverOverlapsAndNeverReturnsEarly) {
  const Words caller = convene({"once", "m", "--ttl", "1", "--", "sh", "-c",
                                "exec 9>held; flock -n 9 || echo overlap >>faults\n"
                                "test -e succeeded && echo again >>faults\n"
                                "echo $$ $PPID >next; mv next runner\n(" +
                                    until_exists("gate") + "); touch succeeded"});
  std::list<Program> callers;
  for (int i = 0; i < 3; ++i) callers.emplace_back(caller);
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the run should repeat.
  for (int round = 0; round < (GetParam() == Route::local ? 20 : 4); ++round) {
    const std::vector<pid_t> runner = await_pids("runner");
    std::filesystem::remove("runner");
    const std::string keeper = read_file("/proc/" + std::to_string(runner[1]) + "/stat");
    const pid_t supervisor = std::stoi(keeper.substr(keeper.rfind(')') + 4));
    const auto hit = std::ranges::find(callers, supervisor, [](Program& one) { return one.process().pid(); });
    ASSERT_NE(hit, callers.end());
    callers.emplace_back(caller);
    kill(std::array{runner[0], runner[1], supervisor}.at(random() % 3), SIGKILL);
    EXPECT_EQ(hit->process().wait(), killed);
    callers.erase(hit);
    for (Program& other : callers) ASSERT_TRUE(other.process().running()) << other.err();
  }
  write_file("gate", "");
  for (Program& other : callers) EXPECT_EQ(other.process().wait(), 0) << other.err();
  EXPECT_TRUE(std::filesystem::exists("succeeded"));
  EXPECT_FALSE(std::filesystem::exists("faults")) << read_file("faults");
}

}  // namespace
}  // namespace convene::test
