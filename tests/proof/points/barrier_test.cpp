#include "shm/kinds/barrier.hpp"

#include <gmock/gmock.h>

#include "client/local/access.hpp"
#include "shm/wait/sleeper.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

enum class Outcome { waiting, completed, broken };

// A member of the trial's own process.
struct Party {
  explicit Party(const Barrier& barrier, std::string_view label = "ours") : member(barrier.join(label)) {}

  // Waits in a fiber.
  void arrive() {
    outcome = Outcome::waiting;
    fiber.emplace([this, phase = member.phase()] {
      const bool completed =
          succeeds_or(Errc::task_failed, [&] { EXPECT_EQ(member.arrive_and_wait(), phase); });
      outcome = completed ? Outcome::completed : Outcome::broken;
    });
  }

  Member member;
  Outcome outcome = Outcome::waiting;
  std::optional<Fiber> fiber;
};

Outcome arrive_and_wait(Member& member) {
  return succeeds_or(Errc::task_failed, [&] { member.arrive_and_wait(); }) ? Outcome::completed
                                                                           : Outcome::broken;
}

// The wait for the next phase, or for the broken one, names the one who left.
void expect_broken_by(Party& party, pid_t pid) {
  const std::vector<Failure> failures = test::failures_of([&] { party.member.arrive_and_wait(); });
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].pid, pid);
  EXPECT_EQ(failures[0].label, "w");
  expect_no_leak("b");
}

// These two are all that is left: the next phase needs both, and no more.
void expect_in_step(Party& one, Party& other) {
  one.arrive();
  pass(a_while);
  EXPECT_EQ(one.outcome, Outcome::waiting);
  other.arrive();
  answer_rings();
  EXPECT_EQ(one.outcome, Outcome::completed);
  EXPECT_EQ(other.outcome, Outcome::completed);
  expect_no_leak("b");
}

void join_barrier(Stage& stage, const Barrier& barrier) {
  Party ours(barrier);
  ours.arrive();
  const test::Scratch<bool> theirs;
  stage.cast([&] {
    Member member;
    mark();
    *theirs = succeeds_or(Errc::nothing_to_claim, [&] { member = barrier.join("w"); });
    mark();
    member.arrive_and_drop();
  });
  stage.interrupt();
  std::optional<Party> rival;
  const bool replaced = succeeds_or(Errc::nothing_to_claim, [&] { rival.emplace(barrier, "w"); });
  EXPECT_FALSE(replaced && stage.finished());
  pass(a_while);
  EXPECT_EQ(ours.outcome, stage.killed() && !replaced ? Outcome::broken : Outcome::waiting);
  if (ours.outcome == Outcome::broken) return expect_broken_by(ours, stage.pid());
  if (replaced) rival->arrive();
  stage.resume();
  answer_rings();
  EXPECT_NE(*theirs, replaced);
  EXPECT_EQ(ours.outcome, Outcome::completed);
  replaced ? expect_in_step(ours, *rival) : expect_no_leak("b");
}

TEST(BarrierPoints, AJoinLeavesThePlaceFreeOrBreaksTheBarrier) {
  at_every_point([](Stage& stage) { join_barrier(stage, Barrier::create("b", 2)); });
}

TEST(BarrierPoints, AJoinByNameLeavesThePlaceFreeOrBreaksTheBarrier) {
  at_every_point([](Stage& stage) {
    join_barrier(stage, Barrier::create("b", std::vector<std::string>{"ours", "w"}));
  });
}

// A stopped victim holds up its own arrival at most. The others then run ahead into the next phase.
void arrive_in_step(Stage& stage, bool last) {
  const auto barrier = Barrier::create("b", 3);
  Party one(barrier);
  Party other(barrier);
  const auto others_arrive = [&] {
    one.arrive();
    other.arrive();
  };
  stage.cast([&] {
    Member member = barrier.join("w");
    mark();
    const std::uint64_t phase = member.arrive_and_wait();
    mark();
    EXPECT_EQ(phase, 0U);
    member.arrive_and_drop();
  });
  if (last) others_arrive();
  last ? stage.interrupt() : stage.interrupt(others_arrive);
  stage.let_others_react();
  EXPECT_EQ(one.outcome, other.outcome);
  EXPECT_TRUE(one.outcome == Outcome::completed || (!stage.finished() && !stage.slept()));
  if (stage.killed()) {
    EXPECT_NE(one.outcome, Outcome::waiting);
    return expect_broken_by(one, stage.pid());
  }
  if (one.outcome == Outcome::completed) others_arrive();
  pass(a_while);
  EXPECT_EQ(one.outcome, Outcome::waiting);
  stage.resume();
  answer_rings();
  EXPECT_EQ(one.outcome, Outcome::completed);
  EXPECT_EQ(other.outcome, Outcome::completed);
  EXPECT_EQ(unrung_sleeps(), 0);
  expect_in_step(one, other);
}

TEST(BarrierPoints, TheFirstArrivalCountsOnceAndMissesNoRing) {
  at_every_point([](Stage& stage) { arrive_in_step(stage, false); });
}

TEST(BarrierPoints, TheLastArrivalCompletesThePhaseForAllOrNone) {
  at_every_point([](Stage& stage) { arrive_in_step(stage, true); });
}

// A member that has arrived breaks the barrier while the victim makes the last arrival.
TEST(BarrierPoints, AnArrivalThatRacesABreakHasTheOutcomeOfTheOthers) {
  at_every_point([](Stage& stage) {
    const auto barrier = Barrier::create("b", 3);
    Party ours(barrier);
    Member breaker = barrier.join("breaker");
    const test::Scratch<Outcome> theirs;
    stage.cast([&] {
      Member member = barrier.join("w");
      mark();
      *theirs = arrive_and_wait(member);
      mark();
    });
    ours.arrive();
    EXPECT_FALSE(breaker.arrive_and_wait_for(0s));
    stage.interrupt();
    breaker.fail("the reason");
    stage.let_others_react();
    const Outcome outcome = ours.outcome;
    EXPECT_THAT(outcome,
                testing::AnyOf(Outcome::completed, stage.finished() ? Outcome::completed : Outcome::broken));
    stage.resume();
    EXPECT_TRUE(*theirs == outcome || stage.killed());
    EXPECT_EQ(barrier.status().phase, outcome == Outcome::completed ? 1U : 0U);
    expect_no_leak("b");
  });
}

void drop_out(Stage& stage, bool has_arrived) {
  const auto barrier = Barrier::create("b", 3);
  Party one(barrier);
  Party other(barrier);
  stage.cast([&] {
    Member member = barrier.join("w");
    EXPECT_FALSE(has_arrived && member.arrive_and_wait_for(0s));
    mark();
    member.arrive_and_drop();
    mark();
  });
  one.arrive();
  if (!has_arrived) other.arrive();
  stage.interrupt();
  if (has_arrived) {
    answer_rings();
    EXPECT_EQ(one.outcome, Outcome::waiting);
    other.arrive();
  }
  stage.let_others_react();
  EXPECT_TRUE(one.outcome == Outcome::completed || !stage.finished());
  stage.resume();
  answer_rings();
  EXPECT_EQ(one.outcome, other.outcome);
  if (barrier.status().failure_count == 0) {
    EXPECT_EQ(one.outcome, Outcome::completed);
    return expect_in_step(one, other);
  }
  EXPECT_FALSE(stage.finished());
  expect_broken_by(one, stage.pid());
}

TEST(BarrierPoints, TheLastPartyDropsOutOrBreaksTheBarrier) {
  at_every_point([](Stage& stage) { drop_out(stage, false); });
}

TEST(BarrierPoints, APartyThatHasArrivedDropsOutWithItsArrival) {
  at_every_point([](Stage& stage) { drop_out(stage, true); });
}

// The member that goes has arrived, so the last arrival races the break. The victim is that member, or
// recovers it.
void break_barrier(Stage& stage, bool recovers) {
  const auto barrier = Barrier::create("b", 3);
  Party one(barrier);
  Party last(barrier);
  const auto arrive_and_go = [&] {
    Member member = barrier.join("w");
    EXPECT_FALSE(member.arrive_and_wait_for(0s));
    mark();
    member = {};
    mark();
  };
  const auto recover = [&] {
    mark();
    detail::object_of<shm::Barrier>(barrier).recover(shm::Search::everyone);
    mark();
  };
  const pid_t dead = recovers ? die_in(arrive_and_go) : 0;
  recovers ? stage.cast(recover) : stage.cast(arrive_and_go);
  one.arrive();
  stage.interrupt();
  answer_rings();
  EXPECT_TRUE(one.outcome == Outcome::broken || !stage.finished());
  last.arrive();
  stage.let_others_react();
  EXPECT_NE(last.outcome, Outcome::waiting);
  EXPECT_EQ(one.outcome, last.outcome);
  stage.resume();
  expect_broken_by(one, recovers ? dead : stage.pid());
}

TEST(BarrierPoints, DestroyingAMemberBreaksOnePhaseForAll) {
  at_every_point([](Stage& stage) { break_barrier(stage, false); });
}

TEST(BarrierPoints, RecoveryBreaksOnePhaseForAll) {
  at_every_point([](Stage& stage) { break_barrier(stage, true); });
}

// What the daemon does for a remote member, whose call is then repeated. The word keeps only the low bits of
// the phase, and this is one in which the header takes note of the rest.
void arrive_remotely(Stage& stage, bool last) {
  constexpr shm::u64 phase = 64;
  const auto handle = Barrier::create("b", 2);
  auto& barrier = detail::object_of<shm::Barrier>(handle);
  const shm::NewTask member{.source = shm::Source::claim, .lease = {{"there", 30s}}};
  const std::array leases{barrier.try_begin(member)->lease(), barrier.try_begin(member)->lease()};
  const auto arrive = [&](std::size_t who, shm::u64 in) { EXPECT_TRUE(barrier.arrive(leases.at(who), in)); };
  for (shm::u64 arrival = 0; arrival < 2 * phase; ++arrival) arrive(arrival % 2, arrival / 2);
  const Fiber waiter([&] {
    shm::BarrierWait wait(barrier, phase);
    EXPECT_TRUE(block(wait, detail::never, {}) && !wait.failed());
  });
  if (last) arrive(1, phase);
  stage.cast([&] {
    mark();
    const bool live = barrier.arrive(leases[0], phase);
    mark();
    EXPECT_TRUE(live);
  });
  stage.interrupt();
  arrive(0, phase);
  stage.let_others_react();
  EXPECT_EQ(waiter.ended(), last);
  arrive(1, phase);
  answer_rings();
  EXPECT_TRUE(waiter.ended());
  arrive(1, phase + 1);
  stage.resume();
  EXPECT_EQ(handle.status().phase, phase + 1);
  arrive(0, phase + 1);
  EXPECT_EQ(handle.status().phase, phase + 2);
}

TEST(BarrierPoints, ARepeatedRemoteArrivalCountsOnce) {
  at_every_point([](Stage& stage) { arrive_remotely(stage, false); });
}

TEST(BarrierPoints, ARepeatedLastRemoteArrivalCompletesOnePhase) {
  at_every_point([](Stage& stage) { arrive_remotely(stage, true); });
}

}  // namespace
}  // namespace convene::proof
