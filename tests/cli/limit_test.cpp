// Groups with a limit.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, GoAndRunWaitForRoomAndOneThatIsKilledMeanwhileNeverRuns) {
  ASSERT_TRUE(exits(0, {"create", "g", "--limit", "1", "--count", "1"}));
  ASSERT_TRUE(exits(0, with_gate({"go", "g"})));
  await_pids("gate.pid");
  Program killed_early(convene({"go", "g", "--", "touch", "never"}));
  Program background(convene({"go", "g", "--", "touch", "went"}));
  Program foreground(convene({"run", "g", "--", "touch", "ran"}));
  await_field("g", "waiters", 3);
  EXPECT_THAT(call({"status", "g"}).out, HasSubstr("(1 running, 1 unclaimed, 0 failed), limit 1"));
  killed_early.process().kill();
  await_field("g", "waiters", 2);
  EXPECT_EQ(scratch_.files(), Words{"gate.pid"});

  write_file("gate", "");
  EXPECT_EQ(background.process().wait(), 0);
  EXPECT_EQ(foreground.process().wait(), 0);
  EXPECT_TRUE(exits(0, {"wait", "g"}));
  EXPECT_EQ(scratch_.files(), (Words{"gate", "gate.pid", "ran", "went"}));
}

TEST_P(CliEveryRoute, GoAndRunTimeOutWithoutRoomAndTakeNothing) {
  ASSERT_TRUE(exits(0, {"create", "g", "--limit", "1", "--count", "1"}));
  ASSERT_TRUE(exits(0, with_gate({"go", "g", "--label", "busy", "--timeout", "0"})));
  for (const char* verb : {"go", "run"})
    EXPECT_TRUE(exits(124, {verb, "g", "--timeout", "50ms", "--", "touch", "ran"}, {"\"busy\""}));
  EXPECT_FALSE(std::filesystem::exists("ran"));
  EXPECT_THAT(call({"status", "g"}).out, HasSubstr("1 running, 1 unclaimed, 0 failed"));
}

TEST_P(CliEveryRoute, ABadLimitIsRefused) {
  EXPECT_TRUE(exits(2, {"create", "g", "--limit", "0"}, {"limit"}));
  EXPECT_TRUE(exits(4, {"create", "g", "--limit", "99999"}, {"16384"}));
  ASSERT_TRUE(exits(0, {"create", "g", "--limit", "2"}));
  EXPECT_TRUE(exits(4, {"create", "g", "--limit", "3", "--exist-ok"}, {"2", "3"}));
}

}  // namespace
}  // namespace convene::test
