// `arrive`.

#include "tests/cli/fixture.hpp"

namespace convene::test {
namespace {

TEST_P(CliEveryRoute, PartiesMeetAgainAndAgainUnderOneName) {
  const Outcome outcome = shell(R"sh(
    party() {
      for i in 1 2 3 4 5; do
        touch "$i.$1"
        convene arrive b --parties 3
        test "$(ls "$i".* | wc -l)" = 3
      done
    }
    party a & a=$!; party b & b=$!; party c; wait $a; wait $b)sh");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_P(CliEveryRoute, ArriveSaysWhoIsMissingAtItsTimeout) {
  EXPECT_TRUE(
      exits(124, {"arrive", "b", "--member", "db", "--member", "web", "--label", "db", "--timeout", "20ms"},
            {"\"web\""}));
}

TEST_P(CliEveryRoute, AScriptStaysAMemberThroughItsPhasesAndItsDeathIsReported) {
  const auto member = [](const std::string& label, const std::string& last) {
    return convene({"arrive", "b", "--member", "one", "--member", "two", "--label", label, "--", "sh", "-ec",
                    "for i in 1 2 3; do echo $i >>phases; convene arrive b; done; " + last});
  };
  Program survivor(member("one", "touch passed; convene arrive b"));
  EXPECT_EQ(run(member("two", until_exists("passed") + "; kill -KILL $$")).status, killed);
  EXPECT_EQ(survivor.process().wait(), 1);
  EXPECT_THAT(survivor.err(), AllOf(HasSubstr("\"two\""), HasSubstr("SIGKILL")));
  EXPECT_EQ(read_file("phases"), "1\n1\n2\n2\n3\n3\n");
}

TEST_P(CliEveryRoute, AScriptThatEndsWellLeavesTheOthersToGoOn) {
  Program brief(convene({"arrive", "b", "--parties", "2", "--", "convene", "arrive", "b"}));
  EXPECT_TRUE(
      exits(0, {"arrive", "b", "--parties", "2", "--", "sh", "-ec", "convene arrive b; convene arrive b"}));
  EXPECT_EQ(brief.process().wait(), 0);
}

TEST_P(CliEveryRoute, AnArriveThatIsKilledInAScriptLeavesItsArrivalToTheNext) {
  const std::string script =
      "convene arrive b & echo $! >pid; wait; convene arrive b --timeout 0; echo $? >status; " +
      until_exists("met") + "; convene arrive b --timeout 0";
  Program member(convene({"arrive", "b", "--parties", "2", "--", "sh", "-c", script}));
  const pid_t first = await_pids("pid").front();
  await_field("b", "waiters", 1);
  kill(first, SIGKILL);
  EXPECT_EQ(await_pids("status").front(), 124);
  // The other party stays, so a second phase could not complete.
  Program other(
      convene({"arrive", "b", "--", "sh", "-ec", "convene arrive b; touch met; " + until_exists("gate")}));
  EXPECT_EQ(member.process().wait(), 0) << member.err();
  write_file("gate", "");
  EXPECT_EQ(other.process().wait(), 0);
}

TEST_F(Cli, AMembersScriptCanArriveAtABarrierOfTheSameNameInAnotherDirectory) {
  // Through the member, this would wait for the second party.
  EXPECT_TRUE(exits(0, {"arrive", "b", "--parties", "2", "--", "sh", "-ec",
                        "mkdir other; convene arrive b --dir other --parties 1"}));
}

TEST_F(Cli, APartyThatIsKilledWhileItWaitsBreaksTheMeeting) {
  Program victim(convene({"arrive", "b", "--parties", "3", "--label", "victim"}));
  Program other(convene({"arrive", "b", "--parties", "3"}));
  ASSERT_TRUE(eventually([] { return !list().empty() && status("b").holders.size() == 2; }));
  victim.process().kill();
  EXPECT_EQ(other.process().wait(), 1);
  EXPECT_THAT(other.err(), HasSubstr("\"victim\""));
}

TEST_F(Cli, ArriveRefusesWhatMakesNoSense) {
  EXPECT_TRUE(exits(2, {"arrive", "b", "--parties", "0"}, {"--parties"}));
  EXPECT_TRUE(exits(2, {"arrive", "b", "--parties", "2", "--member", "a"}, {"not both"}));
  EXPECT_TRUE(exits(2, {"arrive", "b", "--member", "a", "--label", "c"}, {"--label"}));
  EXPECT_TRUE(exits(3, {"arrive", "b"}));
  EXPECT_THAT(objects().files(), testing::IsEmpty());
}

}  // namespace
}  // namespace convene::test
