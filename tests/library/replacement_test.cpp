// Retries, `replace_within` and `once`, where they depend on local processes. tests/conformance has the rest.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Replacements = InTempDir;
using Members = std::vector<std::string>;

Members numbered(int count) {
  Members names;
  for (int number = 0; number < count; ++number) names.push_back("w" + std::to_string(number));
  return names;
}

TEST_F(Replacements, ARetryFindsADeathThatNobodyHasNoticed) {
  const auto group = WaitGroup::create("g", Members{"db"}, 1, {});
  Child first = keeping([&] { return group.claim("db"); });
  first.kill();
  Task retry = group.claim("db");
  EXPECT_EQ(group.status().unclaimed, 1) << "it took the anonymous unit";
  EXPECT_FALSE(group.failed());
  group.done();
  retry.done();
  EXPECT_TRUE(group.wait_for(0s));
}

TEST_F(Replacements, AWaitUnderWayForgetsOnlyTheFailuresThatWereRetried) {
  for (const bool all : {true, false}) {
    const auto group = WaitGroup::create("", Members{"a", "b"});
    Task running = group.start();
    Child waiter = blocked(group, [&] { EXPECT_EQ(reported_by(group).size(), all ? 0U : 1U); });
    group.claim("a").fail("why");
    group.claim("b").fail("why");
    group.claim("a").done();
    if (all) group.claim("b").done();
    group.clear_failures();
    running.done();
    EXPECT_EQ(waiter.wait(), 0);
  }
}

TEST_F(Replacements, AWaiterThatSleptThroughTheFailedZeroAwaitsTheRetry) {
  const auto group = WaitGroup::create("g", Members{"db"});
  Child waiter = blocked(group, [&] { EXPECT_THAT(reported_by(group), IsEmpty()); });
  waiter.stop();
  group.claim("db").fail("why");
  Task retry = group.claim("db");
  waiter.resume();
  std::this_thread::sleep_for(a_while);
  EXPECT_TRUE(waiter.running());
  retry.done();
  EXPECT_EQ(waiter.wait(), 0);
}

TEST_F(Replacements, EveryMemberCanBeRetriedHoweverManyHaveFailedAndLeavesNoTrace) {
  const Members names = numbered(2000);
  const auto group = WaitGroup::create("g", names);
  for (const std::string& name : names) group.claim(name).fail("why");
  EXPECT_EQ(group.status().failure_count, 2000);
  for (const std::string& name : names) group.claim(name).done();
  EXPECT_TRUE(group.wait_for(0s));
  group.start("next").fail("why");
  EXPECT_THAT(reported_by(group), ElementsAre(failure_is(getpid(), "next", "why", false, "")));
}

TEST_F(Replacements, OnlyAClaimRetriesAndOnlyAMemberWhoseFailureIsOnRecord) {
  const auto group = WaitGroup::create("g", Members{"db"}, 1, {});
  group.claim("anonymous").fail("why");
  EXPECT_ERRC(nothing_to_claim, group.claim("anonymous"));
  group.claim("db").fail("why");
  group.start("db").done();
  EXPECT_EQ(group.clear_failures().size(), 2U);
  EXPECT_ERRC(nothing_to_claim, group.claim("db"));
}

TEST_F(Replacements, AProgramThatCannotStartLeavesTheVacancyOpen) {
  const auto group = WaitGroup::create("g", Members{"db"}, {.replace_within = 1h});
  group.claim("db").fail("why");
  EXPECT_ERRC(not_found, group.exec({"/no/such/program"}, {.label = "db"}));
  EXPECT_EQ(group.status().vacancies.size(), 1U);
}

TEST_F(Replacements, WithNoDaemonAllAreToldWhoDiedWhenTheTimeIsUp) {
  const Options options{.replace_within = 300ms};
  const auto group = WaitGroup::create("g", Members{"db"}, options);
  const auto step = Barrier::create("step", 3, options);
  Member me = step.join("me");
  Child one = keeping([&] { return std::pair(group.claim("db"), step.join("one")); });
  Child two = keeping([&] { return step.join("two"); });
  const auto start = steady_clock::now();
  one.kill();
  two.kill();
  EXPECT_THAT(failures_of([&] { me.arrive_and_wait(); }),
              UnorderedElementsAre(lost(one.pid(), "one"), lost(two.pid(), "two")));
  EXPECT_GE(steady_clock::now() - start, 300ms);
  EXPECT_THAT(reported_by(group), ElementsAre(lost(one.pid(), "db")));
  group.claim("db").done();
  EXPECT_TRUE(group.wait_for(0s)) << "it can still be retried";
}

TEST_F(Replacements, OneThatComesTooLateFindsTheBarrierBrokenThoughNobodyWasWatching) {
  const auto step = Barrier::create("step", Members{"a", "b"}, {.replace_within = 1ms});
  const Member a = step.join("a");
  step.join("b").fail("why");
  std::this_thread::sleep_for(5ms);
  EXPECT_ERRC(nothing_to_claim, step.join("b"));
  EXPECT_EQ(step.status().failure_count, 1);
}

TEST_F(Replacements, APlaceWithoutANameGoesToItsLabelFirstAndElseToAnybody) {
  const auto step = Barrier::create("step", 3, {.replace_within = 1h});
  const Member stays = step.join();
  for (int round = 0; round < 3; ++round) {
    Child one = keeping([&] { return step.join("one"); });
    Child two = keeping([&] { return step.join("two"); });
    one.kill();
    two.kill();
    Member again = step.join("two");
    EXPECT_THAT(step.status().vacancies, ElementsAre(lost(one.pid(), "one")));
    const Member other = step.join();
    EXPECT_THAT(step.status().vacancies, IsEmpty());
    EXPECT_ERRC(nothing_to_claim, step.join());
  }
}

TEST_F(Replacements, OneThatComesDuringTheStartDoesNotStandInForAnotherParty) {
  const auto step = Barrier::create("step", 2, {.replace_within = 1h});
  keeping([&] {
    Member first = step.join("w0");
    EXPECT_FALSE(first.arrive_and_wait_for(0s));
    return first;
  }).kill();
  Member again = step.join("w0");
  EXPECT_FALSE(again.arrive_and_wait_for(0s));
  EXPECT_EQ(step.join("w1").arrive_and_wait(), 0U);
}

TEST_F(Replacements, AMemberThatReadsLateCountsTheSameReplacementsAsTheOthers) {
  const auto step = Barrier::create("step", Members{"slow", "other"}, {.replace_within = 1h});
  Member slow = step.join("slow");
  step.join("other").fail("first");
  Member other = step.join("other");
  EXPECT_EQ(other.replacements(), 0);
  EXPECT_FALSE(slow.arrive_and_wait_for(0s));
  other.arrive_and_wait();
  EXPECT_EQ(other.replacements(), 1);
  other.fail("second");
  other = step.join("other");
  EXPECT_EQ(slow.arrive_and_wait(), 0U);
  EXPECT_EQ(std::pair(slow.phase(), slow.replacements()), std::pair(1UL, 1L));
  EXPECT_EQ(std::pair(other.phase(), other.replacements()), std::pair(1UL, 1L));
}

TEST_F(Replacements, OnceIsNotTakenForDoneAfterAFailureOrAClear) {
  EXPECT_THROW(once("migrate", [] { throw std::runtime_error("no database"); }), std::runtime_error);
  EXPECT_THAT(status("migrate").vacancies, ElementsAre(failure_is(getpid(), _, "no database", false, "")));
  WaitGroup::open("migrate").clear_failures();
  EXPECT_TRUE(once("migrate", [] {}));
  EXPECT_FALSE(once("migrate", [] { FAIL() << "it ran again"; }));
  remove("migrate");
  EXPECT_TRUE(once("migrate", [] {}));
  const auto plain = WaitGroup::create("plain");
  EXPECT_ERRC(wrong_kind, once("plain", [] {}));
}

TEST_F(Replacements, OthersWaitForOnceUntilTheirTimeoutOrItsRunnersDeath) {
  const Handshake running;
  Child runner([&] {
    once("migrate", [&] {
      running.post();
      hang();
    });
  });
  running.wait();
  EXPECT_TRUE(throws(Errc::timed_out, [] { once("migrate", [] {}, {}, {.timeout = 1ms}); },
                     {std::to_string(runner.pid())}));
  const auto group = WaitGroup::open("migrate");
  const Counter runs;
  std::vector<Child> others;
  others.reserve(3);
  for (int number = 0; number < 3; ++number)
    others.push_back(blocked(group, [&] { once("migrate", [&] { ++*runs; }); }));
  runner.kill();
  expect_success(others);
  EXPECT_EQ(*runs, 1);
}

TEST_F(Replacements, ATimeThatMakesNoSenseIsRefusedAndMakesNothing) {
  EXPECT_TRUE(
      throws(Errc::invalid_argument, [] { Barrier::create("x", 2, {.replace_within = -1s}); }, {"negative"}));
  EXPECT_ERRC(invalid_argument, Semaphore::create("x", 2, {.replace_within = 1s}));
  EXPECT_THAT(dir().files(), IsEmpty());
  const auto step = Barrier::create("x", 2, {.replace_within = 1500ms});
  EXPECT_TRUE(throws(Errc::wrong_kind, [] { Barrier::open_or_create("x", 2, {.replace_within = 1min}); },
                     {"1.5 s", "60 s"}));
}

TEST_F(Replacements, AMemberIsExpectedAndTakenWhileAnySlotIsFree) {
  const auto group = WaitGroup::create();
  const Members names = numbered(200);
  std::vector<Task> tasks(65'535 - names.size() - 1);
  for (Task& task : tasks) task = group.start("x");
  for (const std::string& name : names) group.expect(name);
  for (const std::string& name : names) tasks.push_back(group.claim(name));
  EXPECT_THAT(group.status().missing, IsEmpty());
  group.expect("last");
  EXPECT_ERRC(limit_reached, group.expect("one too many"));
}

}  // namespace
}  // namespace convene::test
