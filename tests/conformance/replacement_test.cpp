// `replace_within`: vacancies, the replacements that take them, and their lapse.

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {
namespace {

class Replacements : public Groups {
 protected:
  [[nodiscard]] Options within(std::chrono::nanoseconds time) const {
    Options replacing = options;
    replacing.replace_within = time;
    return replacing;
  }

  static std::future<bool> arriving(const Barrier& step, Member& member) {
    return blocked(step, [&member] { return member.arrive_and_wait_for(patience); });
  }
};

INSTANTIATE_TEST_SUITE_P(, Replacements, testing::ValuesIn(routes), route_name);

TEST_P(Replacements, AFailedMemberStaysCountedTakesNoRoomAndFailsNoWait) {
  Options limited = within(forever);
  limited.limit = 1;
  const auto group = WaitGroup::create("group", {"a", "b"}, limited);
  auto waiter = blocked_on(group, {.fail_fast = true});
  group.claim("a").fail("broke");
  const Status status = group.status();
  EXPECT_EQ(status.count, 2);
  EXPECT_EQ(status.unclaimed, 2);
  EXPECT_EQ(status.failure_count, 0);
  EXPECT_EQ(status.replace_within, forever);
  EXPECT_THAT(status.vacancies, ElementsAre(failure("a", "broke")));
  EXPECT_THAT(status.missing, UnorderedElementsAre("a", "b"));
  EXPECT_ERRC(negative_count, group.done());
  EXPECT_ERRC(invalid_argument, group.expect("a"));
  EXPECT_TRUE(throws(Errc::nothing_to_claim, [&] { static_cast<void>(group.claim("c")); }, {"\"b\""}));
  EXPECT_THAT(group.clear_failures(), IsEmpty());
  group.claim("b").done();
  EXPECT_TRUE(is_blocked(waiter));
  group.start("a").done();
  EXPECT_TRUE(waiter.get());
}

TEST_P(Replacements, ATaskWithoutANameFailsAtOnce) {
  const auto group = WaitGroup::create("group", 1, within(forever));
  group.claim("unit").fail("broke");
  EXPECT_THAT(reported_by(group), ElementsAre(failure("unit", "broke")));
}

TEST_P(Replacements, AWaitDoesNotGiveUpOnAVacancyBecauseOfAnotherFailure) {
  const auto group = WaitGroup::create("group", {"a"}, within(forever));
  group.claim("a").fail("replaceable");
  group.start("other").fail("broke");
  EXPECT_FALSE(group.wait_for(2300ms));
  group.claim("a").done();
  EXPECT_THAT(reported_by(group), ElementsAre(failure("other", "broke")));
}

TEST_P(Replacements, OneThatComesBeforeTheDeathIsKnownTakesItsOwnPlaceAndNoOther) {
  const auto group = WaitGroup::create("group", {"a"}, 1, within(forever));
  peer("claim", "group", "a")->process().kill();
  group.claim("a").done();
  EXPECT_THAT(group.status().vacancies, IsEmpty());
  group.done();
  EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Replacements, ThePlaceOfALivingMemberIsRefused) {
  const auto step = Barrier::create("step", {"a", "b"}, within(forever));
  const auto unnamed = Barrier::create("unnamed", 1, within(forever));
  const auto holder = peer("join", "step", "a");
  const auto other = peer("join", "unnamed", "x");
  in_parallel(2, [&](int i) { EXPECT_ERRC(nothing_to_claim, i == 0 ? step.join("a") : unnamed.join()); });
  EXPECT_THAT(step.status().holders, ElementsAre(Field(&Holder::label, "a")));
}

TEST_P(Replacements, WithNoneTheWaitsAreToldWhoDiedAndAGroupsMemberCanStillBeRetried) {
  const auto group = WaitGroup::create("group", {"victim"}, within(300ms));
  const auto step = Barrier::create("step", {"a", "b", "victim"}, within(300ms));
  Member a = step.join("a");
  Member b = step.join("b");
  const auto worker = peer("claim", "group", "victim");
  const auto member = peer("arrive", "step", "victim");
  auto waiter = blocked_on(group);
  auto first = arriving(step, a);
  worker->process().kill();
  member->process().kill();
  const TaskFailed report = report_of([&] { first.get(); });
  EXPECT_THAT(report.failures(), ElementsAre(death(member->process().pid(), "victim")));
  EXPECT_EQ(report.unclaimed(), 0);
  EXPECT_GE(std::chrono::system_clock::now() - report.failures().at(0).time, 250ms);
  EXPECT_EQ(failures_of([&] { b.arrive_and_wait(); }), report.failures());
  EXPECT_ERRC(nothing_to_claim, step.join("victim"));
  EXPECT_THAT(failures_of([&] { waiter.get(); }), ElementsAre(death(worker->process().pid(), "victim")));
  EXPECT_THAT(group.status().vacancies, IsEmpty());
  group.claim("victim").done();
  EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Replacements, TheReportOfABreakNamesAllWhoWereNotReplaced) {
  const auto step = Barrier::create("step", {"a", "b", "c"}, within(300ms));
  Member a = step.join("a");
  Member b = step.join("b");
  Member c = step.join("c");
  b.fail("first");
  c.fail("second");
  const TaskFailed report = report_of([&] { a.arrive_and_wait(); });
  EXPECT_THAT(report.failures().at(0), failure("b", "first"));
  EXPECT_EQ(report.unclaimed(), 0);
  EXPECT_THAT(report.missing(), IsEmpty());
}

TEST_P(Replacements, APhaseCannotCompleteWithoutTheReplacementAndAllCountItAlike) {
  const auto step = Barrier::create("step", {"a", "b"}, within(forever));
  Member a = step.join("a");
  Member b = step.join("b");
  for (std::int64_t round = 0; round < 3; ++round) {
    EXPECT_FALSE(b.arrive_and_wait_for(0s));
    b.fail("broke");
    auto survivor = arriving(step, a);
    EXPECT_THAT(step.status().vacancies, ElementsAre(failure("b", "broke")));
    EXPECT_THAT(step.status().missing, ElementsAre("b"));
    b = Barrier::open_or_create("step", {"a", "b"}, options).join("b");
    EXPECT_EQ(b.phase(), static_cast<std::uint64_t>(round));
    EXPECT_EQ(b.replacements(), round);
    EXPECT_TRUE(is_blocked(survivor));
    EXPECT_TRUE(b.arrive_and_wait_for(0s));
    EXPECT_TRUE(survivor.get());
    EXPECT_EQ(a.replacements(), round + 1);
    EXPECT_EQ(b.replacements(), round + 1);
  }
}

TEST_P(Replacements, APhaseThatCompletedBeforeADeathStandsForASlowMember) {
  const auto step = Barrier::create("step", {"slow", "b"}, within(forever));
  Member slow = step.join("slow");
  Member b = step.join("b");
  EXPECT_FALSE(slow.arrive_and_wait_for(0s));
  EXPECT_EQ(b.arrive_and_wait(), 0U);
  b.fail("broke");
  b = step.join("b");
  EXPECT_EQ(b.phase(), 1U);
  EXPECT_EQ(slow.arrive_and_wait(), 0U);
  EXPECT_EQ(slow.replacements(), 0);
  EXPECT_EQ(b.replacements(), 0);
}

TEST_P(Replacements, AnUnnamedPlaceGoesToItsLabelFirstAndElseToOneWithNoOther) {
  const auto step = Barrier::create("step", 3, within(forever));
  step.join("x").fail("broke");
  step.join("y").fail("broke");
  const Member y = step.join("y");
  const Member fresh = step.join("fresh");
  EXPECT_THAT(step.status().vacancies, ElementsAre(failure("x", "broke")));
  const Member any = step.join();
  EXPECT_THAT(step.status().vacancies, IsEmpty());
  EXPECT_EQ(step.status().unclaimed, 0);
}

TEST_P(Replacements, OneWithoutALabelTakesThePlaceOfWhoeverHasJustDied) {
  const auto step = Barrier::create("step", 2, within(forever));
  const auto survivor = peer("arrive", "step", "survivor");
  peer("join", "step", "")->process().kill();
  EXPECT_EQ(step.join().arrive_and_wait(), 0U);
}

TEST_P(Replacements, ATimeThatMakesNoSenseOrDiffersIsRefusedAndChangesNothing) {
  EXPECT_TRUE(throws(Errc::invalid_argument, [&] { WaitGroup::create("group", 0, within(-1s)); },
                     {"replace_within"}));
  EXPECT_ERRC(invalid_argument, Barrier::create("group", 1, within(-1ns)));
  EXPECT_ERRC(not_found, status("group", options));
  const auto group = WaitGroup::create("group", 0, within(60s));
  const auto step = Barrier::create("step", 1, within(0s));
  EXPECT_TRUE(
      throws(Errc::wrong_kind, [&] { WaitGroup::open_or_create("group", 0, within(5s)); }, {"60 s", "5 s"}));
  EXPECT_ERRC(wrong_kind, WaitGroup::open("group", within(forever)));
  EXPECT_ERRC(wrong_kind, Barrier::open_or_create("step", 1, within(60s)));
  EXPECT_ERRC(wrong_kind, Barrier::open("step", within(60s)));
  EXPECT_EQ(WaitGroup::open("group", within(60s)).status().replace_within, 60s);
  EXPECT_EQ(WaitGroup::open_or_create("group", 0, options).status().replace_within, 60s);
  EXPECT_EQ(step.status().replace_within, 0s);
}

}  // namespace
}  // namespace convene::test::conformance
