// Programs that say when they are ready.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, RedisIsATaskUntilItIsReadyAndThenOutlivesTheGroup) {
  create("boot");
  ASSERT_TRUE(exits(0, {"go", "boot", "--until-ready", "--ttl", "3", "--", "redis-server", "--port", "0",
                        "--unixsocket", "redis.sock", "--supervised", "systemd", "--save", ""}));
  EXPECT_TRUE(exits(0, {"wait", "boot"}));
  EXPECT_EQ(shell("redis-cli -s redis.sock ping").out, "PONG\n");

  ASSERT_TRUE(exits(0, {"add", "boot"}));
  // The end of this later command shows that enough time has passed for a supervisor to notice the removal.
  EXPECT_TRUE(exits(
      3, {"run", "boot", "--ttl", "4", "--", "sh", "-c", "sleep 0.2; convene rm boot; exec sleep 100"}));
  EXPECT_EQ(shell("redis-cli -s redis.sock ping").out, "PONG\n");
}

TEST_P(CliEveryRoute, UnderRunAReadyCommandRunsOnAndGivesItsExitCode) {
  create("boot", 1);
  Program server(convene({"run", "boot", "--until-ready", "--", "sh", "-c",
                          until_exists("loaded") + "; convene ready; " + until_exists("stop") + "; exit 7"}));
  await_field("boot", "unclaimed", 0);
  EXPECT_TRUE(exits(124, {"wait", "boot", "--timeout", "0"}, {"1 running"}));
  write_file("loaded", "");
  EXPECT_TRUE(exits(0, {"wait", "boot"}));
  EXPECT_TRUE(server.process().running());
  write_file("stop", "");
  EXPECT_EQ(server.process().wait(), 7);
  EXPECT_TRUE(exits(0, {"wait", "boot"}));
}

TEST_P(CliEveryRoute, EndingBeforeBeingReadyIsAFailureEvenWith0) {
  create("boot", 2);
  EXPECT_TRUE(exits(0, {"run", "boot", "--until-ready", "--", "convene", "ready"}));
  EXPECT_TRUE(exits(1, {"run", "boot", "--until-ready", "--label", "quitter", "--", "true"}, {"ready"}));
  EXPECT_TRUE(exits(1, {"wait", "boot"}, {"1 task", "quitter", "ready"}));
}

TEST_F(Cli, ReadyDoesNothingByHandAndFailsIfItsListenerIsGone) {
  EXPECT_TRUE(exits(0, {"ready"}));
  const Outcome outcome = shell("NOTIFY_SOCKET=$PWD/gone convene ready");
  EXPECT_EQ(outcome.status, 4);
  EXPECT_THAT(outcome.err, HasSubstr("nobody listens"));
}

}  // namespace
}  // namespace convene::test
