#include <gmock/gmock.h>

#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

const std::vector<std::string> only_db{"db"};
const Options an_hour{.replace_within = 1h};

TEST(ReplacementPoints, AFailureIsWithdrawnOnlyTogetherWithTakingItsWorkAgain) {
  at_every_point([](Stage& stage) {
    const auto group = WaitGroup::create("g", only_db);
    Task bystander = group.start("bystander");
    const GroupWait wait(group);
    group.claim("db").fail("why");
    const test::Scratch<bool> theirs;
    stage.cast([&] {
      Task task;
      mark();
      *theirs = succeeds_or(Errc::nothing_to_claim, [&] { task = group.claim("db"); });
      mark();
      task.done();
    });
    stage.interrupt();
    const Status status = group.status();
    EXPECT_EQ(status.failure_count + status.count, 2) << "it has either failed or is running";
    EXPECT_EQ(std::ssize(status.failures), status.failure_count);
    const bool ours = succeeds_or(Errc::nothing_to_claim, [&] { group.claim("db").done(); });
    EXPECT_EQ(ours, status.failure_count == 1);
    churn(group);
    stage.resume();
    EXPECT_TRUE(*theirs != ours || stage.killed());
    bystander.done();
    expect_missing(group, wait, {});
    EXPECT_THAT(wait.failures, testing::IsEmpty());
  });
}

// The victim finds a death, or that the time is up, while the replacement comes.
void recover_member(Stage& stage, bool time_is_up) {
  const auto group = WaitGroup::create("g", only_db, {.replace_within = 1s});
  const pid_t dead = die_in([&] {
    const Task task = group.claim("db");
    mark();
  });
  if (time_is_up) {
    static_cast<void>(group.status());
    pass(2s);
  }
  stage.cast([&] {
    mark();
    static_cast<void>(group.failed());
    mark();
  });
  stage.interrupt();
  const Status status = group.status();
  EXPECT_EQ(status.count, time_is_up ? 0 : 1);
  EXPECT_EQ((time_is_up ? status.failures : status.vacancies).size(), 1U);
  EXPECT_THAT(time_is_up ? status.vacancies : status.failures, testing::IsEmpty());
  expect_lost(time_is_up ? status.failures : status.vacancies, dead, "db");
  Task replacement = group.claim("db");
  const GroupWait wait(group, {.fail_fast = true});
  churn(group);
  stage.resume();
  pass(2s);
  EXPECT_FALSE(wait.fiber.ended());
  replacement.done();
  expect_missing(group, wait, {});
  EXPECT_THAT(wait.failures, testing::IsEmpty());
}

TEST(ReplacementPoints, ADeathLeavesOneVacancy) {
  at_every_point([](Stage& stage) { recover_member(stage, false); });
}

TEST(ReplacementPoints, AVacancyLapsesOnceAndNeverAfterItWasFilled) {
  at_every_point([](Stage& stage) { recover_member(stage, true); });
}

// The survivor has arrived in `phase`, which must complete exactly when the replacement arrives.
void replace_and_complete(const Barrier& barrier, const Fiber& survivor, std::uint64_t phase) {
  Member replacement = barrier.join("w");
  EXPECT_EQ(replacement.phase(), phase);
  pass(a_while);
  EXPECT_FALSE(survivor.ended());
  EXPECT_TRUE(replacement.arrive_and_wait_for(0s));
  answer_rings();
  EXPECT_TRUE(survivor.ended());
  replacement.arrive_and_drop();
}

TEST(ReplacementPoints, AMemberThatDiesInItsArrivalLosesItAndThePhaseAwaitsItsReplacement) {
  at_every_point([](Stage& stage) {
    const auto barrier = Barrier::create("b", {"ours", "w"}, an_hour);
    Member ours = barrier.join("ours");
    stage.cast([&] {
      Member member = barrier.join("w");
      mark();
      static_cast<void>(member.arrive_and_wait_for(0s));
      mark();
      member.fail("why");
    });
    stage.interrupt();
    static_cast<void>(barrier.status());
    stage.resume();
    const Fiber survivor([&] { EXPECT_EQ(ours.arrive_and_wait(), 0U); });
    replace_and_complete(barrier, survivor, 0);
    EXPECT_EQ(ours.replacements(), 1);
    expect_no_leak("b");
  });
}

TEST(ReplacementPoints, AReplacementThatDiesWhileJoiningLeavesThePlaceOpen) {
  at_every_point([](Stage& stage) {
    const auto barrier = Barrier::create("b", {"ours", "w"}, an_hour);
    Member ours = barrier.join("ours");
    EXPECT_FALSE(ours.arrive_and_wait_for(0s));
    die_in([&] {
      Member first = barrier.join("w");
      first.arrive_and_wait();
      static_cast<void>(first.arrive_and_wait_for(0s));
      mark();
    });
    ours.arrive_and_wait();
    stage.cast([&] {
      mark();
      Member member = barrier.join("w");
      mark();
      EXPECT_EQ(member.phase(), 1U);
      member.fail("why");
    });
    stage.interrupt();
    const bool joined =
        barrier.status().vacancies.empty() || barrier.status().vacancies[0].pid == stage.pid();
    const Fiber survivor([&] { EXPECT_EQ(ours.arrive_and_wait(), 1U); });
    stage.resume();
    replace_and_complete(barrier, survivor, 1);
    EXPECT_EQ(ours.replacements(), joined || !stage.killed() ? 2 : 1);
    expect_no_leak("b");
  });
}

TEST(ReplacementPoints, OnceRunsAgainOnlyIfItsRunnerDiedBeforeItsSuccessWasRecorded) {
  at_every_point([](Stage& stage) {
    EXPECT_THROW(once("g", [] { throw std::runtime_error("why"); }), std::runtime_error);
    const auto group = WaitGroup::open("g");
    const test::Scratch<int> theirs;
    stage.cast([&] {
      mark();
      once("g", [&] { ++*theirs; });
      mark();
    });
    stage.interrupt();
    const bool succeeded = group.status().count == 0;
    EXPECT_TRUE(!succeeded || *theirs == 1);
    EXPECT_TRUE(succeeded || !stage.finished());
    int ours = 0;
    const Fiber other([&] {
      once("g", [&] { ++ours; });
      EXPECT_GE(ours + *theirs, 1);
    });
    stage.resume();
    stage.let_others_react();
    EXPECT_TRUE(other.ended());
    EXPECT_EQ(ours, stage.killed() ? (succeeded ? 0 : 1) : 1 - *theirs);
    expect_no_leak("g");
  });
}

}  // namespace
}  // namespace convene::proof
