// A name can be used again, and a late party is told what became of its own run.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Reruns = InTempDir;

Member join_step(const std::string& label, std::int64_t parties = 2) {
  return Barrier::open_or_create("step", parties).join(label);
}

// Runs `body` once `go` is posted, in a process that has started by now.
Child starting(const Handshake& go, const std::function<void()>& body) {
  return Child([&] {
    go.wait();
    body();
  });
}

void run_cleanly(int parties) {
  std::vector<Child> all = children(parties, [&](int number) {
    Member me = join_step(std::to_string(number), parties);
    EXPECT_EQ(me.arrive_and_wait(), 0U);
    me.arrive_and_drop();
  });
  expect_success(all);
}

TEST_F(Reruns, EachPartyThatWasAlreadyRunningIsToldThatTheFirstMemberDied) {
  const std::array<Handshake, 2> go;
  const auto be_told = [] {
    Barrier::open("step");  // Only looking is not taking part.
    Member me = join_step("late", 3);
    EXPECT_THAT(failures_of([&] { me.arrive_and_wait(); }), ElementsAre(lost(_, "first")));
  };
  Child second = starting(go[0], be_told);
  Child third = starting(go[1], be_told);
  keeping([] { return join_step("first", 3); }).kill();
  in_child([] { EXPECT_ERRC(not_found, Barrier::open("step")) << "it started later"; });
  go[0].post();
  EXPECT_EQ(second.wait(), 0);
  go[1].post();
  EXPECT_EQ(third.wait(), 0);
  EXPECT_THAT(dir().files(), IsEmpty()) << "all have come, so nothing is kept";
}

TEST_F(Reruns, APartyThatWasAlreadyRunningDoesNotWaitForOneThatHasDroppedOut) {
  const Handshake go;
  Child late = starting(go, [] { EXPECT_TRUE(join_step("late").arrive_and_wait_for(0s)); });
  in_child([] { join_step("first").arrive_and_drop(); });
  go.post();
  EXPECT_EQ(late.wait(), 0);
}

// Many of these start within the same tick of the kernel's clock as the join before them.
TEST_F(Reruns, ARunThatStartsLaterBeginsClean) {
  for (int run = 0; run < 20; ++run) {
    keeping([] { return join_step("first"); }).kill();
    run_cleanly(2);
  }
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Reruns, AProcessThatHasHadItsPartBeginsCleanAndSoDoesWhoeverCreates) {
  join_step("first").fail("why");
  EXPECT_EQ(Barrier::open_or_create("step", 2).status().failure_count, 0);
  keeping([] { return join_step("first"); }).kill();
  EXPECT_EQ(Barrier::create("step", 2).status().failure_count, 0);
}

TEST_F(Reruns, ABarrierThatLingersCanBeOpenedAfterItsRunButIsMadeAfreshForTheNext) {
  const auto run = [] { Barrier::open_or_create("step", 1, {.linger = 1h}).join().fail("why"); };
  run();
  EXPECT_EQ(Barrier::open("step").status().failure_count, 1);
  run();
  EXPECT_EQ(Barrier::open_or_create("step", 1).status().failure_count, 0);
}

TEST_F(Reruns, OtherMembersAreRefusedSoThatNoWaitPassesOnAnEarlierRun) {
  using Names = std::vector<std::string>;
  WaitGroup::open_or_create("boot", Names{"n0"}).claim("n0").done();
  EXPECT_TRUE(throws(Errc::wrong_kind,
                     [] {
                       WaitGroup::open_or_create("boot", Names{"n1", "n2"});
                     },
                     {"other members"}));
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("boot", Names{"n0", "n1"}));
  WaitGroup::open_or_create("plain");
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("plain", Names{"n0"}));
  const auto step = Barrier::create("step", Names{"a", "b"});
  EXPECT_ERRC(wrong_kind, Barrier::open_or_create("step", Names{"a", "c"}));
  EXPECT_EQ(Barrier::open_or_create("step", 2).parties(), 2);
}

}  // namespace
}  // namespace convene::test
