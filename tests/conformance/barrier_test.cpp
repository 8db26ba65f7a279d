// A Barrier and its members.

#include <array>
#include <atomic>

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {
namespace {

class Barriers : public Scenario {
 protected:
  [[nodiscard]] Barrier create(std::int64_t parties) const {
    return Barrier::create("step", parties, options);
  }

  static std::future<bool> arriving(const Barrier& step, Member& member) {
    return blocked(step, [&member] { return member.arrive_and_wait_for(patience); });
  }

  static std::vector<Failure> reported_to(Member& member) {
    return failures_of([&] { EXPECT_TRUE(member.arrive_and_wait_for(patience)); });
  }
};

INSTANTIATE_TEST_SUITE_P(, Barriers, testing::ValuesIn(routes), route_name);

TEST_P(Barriers, MembersStayInStepAndCountThePhasesFromZero) {
  constexpr int parties = 4;
  constexpr std::uint64_t phases = 20;
  const auto step = create(parties);
  std::atomic<std::uint64_t> arrivals = 0;
  in_parallel(parties, [&](int) {
    Member me = Barrier::open_or_create("step", parties, options).join();
    for (std::uint64_t phase = 0; phase < phases; ++phase) {
      ++arrivals;
      EXPECT_EQ(me.arrive_and_wait(), phase);
      EXPECT_EQ(arrivals / parties, phase + 1);
    }
    me.arrive_and_drop();
  });
  EXPECT_EQ(step.status().failure_count, 0);
}

TEST_P(Barriers, AnEmptyReasonIsRecordedAsNone) {
  const auto group = WaitGroup::create("group", 0, options);
  group.start("a").fail("");
  const auto step = create(1);
  step.join("a").fail("");
  for (const Status& status : {group.status(), step.status()}) {
    EXPECT_THAT(status.failures, ElementsAre(Field(&Failure::reason, "no reason was given")));
  }
}

TEST_P(Barriers, AfterABreakReportsNameWhoHasNotJoinedAndNoArrivalCounts) {
  const auto step = Barrier::create("step", {"d", "c", "b", "a", "e"}, options);
  Member b = step.join("b");
  auto first = arriving(step, b);
  step.join("a").fail("why");
  EXPECT_THAT(report_of([&] { first.get(); }).missing(), ElementsAre("d", "c", "e"));
  const auto missing_for = [](Member& member) {
    return report_of([&] { member.arrive_and_wait(); }).missing();
  };
  Member c = step.join("c");
  EXPECT_THAT(missing_for(c), ElementsAre("d", "e"));
  EXPECT_THAT(missing_for(b), ElementsAre("d", "e"));
  EXPECT_THAT(step.status().missing, UnorderedElementsAre("c", "d", "e"));
}

TEST_P(Barriers, OneOfASinglePartyNeverBlocks) {
  Member me = create(1).join();
  EXPECT_EQ(me.arrive_and_wait(), 0U);
  EXPECT_TRUE(me.arrive_and_wait_for(0s));
  EXPECT_EQ(me.phase(), 2U);
}

TEST_P(Barriers, APhaseAwaitsThoseWhoHaveNotJoinedOrArrivedAndStatusNamesThem) {
  const auto step = Barrier::create("step", {"a", "b", "c"}, options);
  EXPECT_EQ(step.parties(), 3);
  Member a = step.join("a");
  Member b = step.join("b");
  auto first = arriving(step, a);
  EXPECT_THAT(step.status().missing, UnorderedElementsAre("b", "c"));
  auto second = arriving(step, b);
  EXPECT_THAT(step.status().missing, ElementsAre("c"));
  Member c = step.join("c");
  EXPECT_TRUE(is_blocked(first));
  EXPECT_EQ(c.arrive_and_wait(), 0U);
  EXPECT_TRUE(first.get());
  EXPECT_TRUE(second.get());
  const Status status = step.status();
  EXPECT_EQ(status.kind, Kind::barrier);
  EXPECT_EQ(status.size, 3);
  EXPECT_EQ(status.phase, 1U);
  EXPECT_THAT(status.missing, UnorderedElementsAre("a", "b", "c"));
}

TEST_P(Barriers, AnArrivalStandsThroughTimeoutsAndStopsAndCountsOnce) {
  const auto step = create(3);
  Member timed = step.join("timed");
  Member stopped = step.join("stopped");
  Member late = step.join("late");
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(timed.arrive_and_wait_for(30ms));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
  EXPECT_FALSE(timed.arrive_and_wait_until(std::chrono::system_clock::now()));
  EXPECT_FALSE(timed.arrive_and_wait_for(0s));
  std::stop_source source;
  source.request_stop();
  EXPECT_ERRC(cancelled, stopped.arrive_and_wait(source.get_token()));
  EXPECT_THAT(step.status().missing, ElementsAre("late"));
  EXPECT_EQ(late.arrive_and_wait(), 0U);
  EXPECT_FALSE(late.arrive_and_wait_for(0s));
  EXPECT_EQ(timed.arrive_and_wait(), 0U);
  EXPECT_EQ(stopped.arrive_and_wait(), 0U);
  EXPECT_THAT(step.status().missing, UnorderedElementsAre("timed", "stopped"));
}

TEST_P(Barriers, AStopRequestEndsABlockedWaitAndBreaksNothing) {
  const auto step = create(2);
  Member me = step.join();
  std::stop_source source;
  auto cancelled = blocked(step, [&] { return me.arrive_and_wait(source.get_token()); });
  source.request_stop();
  EXPECT_ERRC(cancelled, cancelled.get());
  step.join().arrive_and_drop();
  EXPECT_EQ(me.arrive_and_wait(), 0U);
}

TEST_P(Barriers, AKilledMemberIsNamedToEveryWaitThenAndLater) {
  const auto step = Barrier::create("step", {"early", "late", "victim", "absent"}, options);
  Member early = step.join("early");
  Member late = step.join("late");
  const auto victim = peer("join", "step", "victim");
  auto waiter = arriving(step, early);
  victim->process().kill();
  const auto the_victim = ElementsAre(death(victim->process().pid(), "victim"));
  const TaskFailed report = report_of([&] { waiter.get(); });
  EXPECT_THAT(report.failures(), the_victim);
  EXPECT_THAT(report.missing(), testing::Contains("absent"));
  EXPECT_THAT(report.what(), AllOf(HasSubstr("step"), HasSubstr("victim"), HasSubstr("broken")));
  EXPECT_THAT(reported_to(late), the_victim);
  EXPECT_THAT(reported_to(early), the_victim);
  EXPECT_THAT(step.status().failures, the_victim);
}

TEST_P(Barriers, AMemberThatIsKilledAfterArrivingBreaksTheUnfinishedPhase) {
  const auto step = create(3);
  Member waiting = step.join();
  Member last = step.join();
  const auto victim = peer("arrive", "step", "victim");
  auto waiter = arriving(step, waiting);
  victim->process().kill();
  EXPECT_TRUE(throws(Errc::task_failed, [&] { waiter.get(); }, {"victim"}));
  EXPECT_THAT(reported_to(last), ElementsAre(death(victim->process().pid(), "victim")));
  EXPECT_EQ(step.status().phase, 0U);
}

TEST_P(Barriers, AMemberThatIsDestroyedOrFailsBreaksIt) {
  const auto step = create(3);
  Member me = step.join();
  Member failing = step.join("failing");
  static_cast<void>(step.join("destroyed"));
  EXPECT_THAT(reported_to(me), ElementsAre(failure("destroyed", "arrive_and_drop")));
  failing.fail("it was told");
  EXPECT_THAT(reported_to(me), ElementsAre(failure("destroyed", "arrive_and_drop")))
      << "it was broken already";
  EXPECT_ERRC(not_owner, failing.arrive_and_wait());

  const auto other = Barrier::create("other", 2, options);
  Member survivor = other.join();
  other.join("failing").fail("out of memory");
  EXPECT_THAT(reported_to(survivor), ElementsAre(failure("failing", "out of memory")));
}

TEST_P(Barriers, ACompletedPhaseIsASuccessHoweverLateAMemberAsksAndWhoeverHasGone) {
  const auto step = create(3);
  Member slow = step.join();
  Member last = step.join();
  const auto victim = peer("arrive", "step", "victim");
  EXPECT_FALSE(slow.arrive_and_wait_for(0s));
  EXPECT_EQ(last.arrive_and_wait(), 0U);
  victim->process().kill();
  EXPECT_EQ(reported_to(last).size(), 1U);
  EXPECT_EQ(slow.arrive_and_wait(), 0U);
  EXPECT_EQ(reported_to(slow).size(), 1U);
}

TEST_P(Barriers, APhaseThatRacesWithABreakHasOneOutcomeForAll) {
  for (int round = 0; round < 15; ++round) {
    const auto step = Barrier::create("", 4, options);
    std::array<Member, 4> members{step.join(), step.join(), step.join(), step.join()};
    EXPECT_FALSE(members[0].arrive_and_wait_for(0s));
    std::atomic<int> passed = 0;
    in_parallel(4, [&](int i) {
      Member& me = members.at(static_cast<std::size_t>((i + round) % 4));
      if (&me == members.data()) return me.fail("gone");
      passed += reported_to(me).empty() ? 1 : 0;
    });
    EXPECT_EQ(static_cast<std::uint64_t>(passed), 3 * step.status().phase);
  }
}

TEST_P(Barriers, DroppingArrivesOnceAndLeavesLaterPhasesWithFewerParties) {
  const auto step = create(3);
  Member stays = step.join("stays");
  Member arrived = step.join();
  Member last = step.join();
  auto waiter = arriving(step, stays);
  EXPECT_FALSE(arrived.arrive_and_wait_for(0s));
  arrived.arrive_and_drop();
  arrived.arrive_and_drop();
  EXPECT_TRUE(is_blocked(waiter));
  last.arrive_and_drop();
  EXPECT_TRUE(waiter.get());
  EXPECT_EQ(stays.arrive_and_wait(), 1U);
  EXPECT_ERRC(not_owner, last.arrive_and_wait());
  EXPECT_ERRC(nothing_to_claim, step.join());
  EXPECT_EQ(step.status().failure_count, 0);
}

TEST_P(Barriers, AJoinTooManyOrUnderAnUnknownNameChangesNothing) {
  const auto step = Barrier::create("step", {"alpha", "beta"}, options);
  Member alpha = step.join("alpha");
  for (const char* label : {"alpha", "stranger", ""}) {
    EXPECT_TRUE(
        throws(Errc::nothing_to_claim, [&] { static_cast<void>(step.join(label)); }, {"step", "beta"}));
  }
  Member beta = step.join("beta");
  EXPECT_TRUE(
      throws(Errc::nothing_to_claim, [&] { static_cast<void>(step.join()); }, {"every party has joined"}));
  beta.arrive_and_drop();
  EXPECT_EQ(alpha.arrive_and_wait(), 0U);
}

TEST_P(Barriers, RemoveEndsItsWaiters) {
  const auto step = create(2);
  Member me = step.join();
  auto waiter = arriving(step, me);
  remove("step", options);
  EXPECT_ERRC(removed, waiter.get());
  EXPECT_EQ(create(1).join().arrive_and_wait(), 0U);
}

TEST_P(Barriers, ABadOrDifferentSizeOrKindIsRefused) {
  EXPECT_ERRC(invalid_argument, create(0));
  EXPECT_ERRC(invalid_argument, create(-1));
  EXPECT_ERRC(invalid_argument, Barrier::create("step", std::vector<std::string>(), options));
  EXPECT_TRUE(throws(Errc::invalid_argument,
                     [&] {
                       Barrier::create("step", {"a", "b", "a"}, options);
                     },
                     {"twice"}));
  EXPECT_TRUE(throws(Errc::invalid_argument,
                     [&] {
                       Barrier::create("step", {"a", "b", ""}, options);
                     },
                     {"empty"}));
  EXPECT_TRUE(
      throws(Errc::limit_reached, [&] { static_cast<void>(create(max_size + 1)); }, {"step", "16384"}));
  EXPECT_ERRC(not_found, Barrier::open("step", options));
  const auto step = create(max_size);
  EXPECT_ERRC(already_exists, create(max_size));
  EXPECT_TRUE(throws(Errc::wrong_kind, [&] { Barrier::open_or_create("step", 7, options); }, {"16384", "7"}));
  EXPECT_ERRC(wrong_kind, Barrier::open_or_create("step", {"a", "b", "c"}, options));
  EXPECT_EQ(Barrier::open("step", options).parties(), max_size);
  EXPECT_TRUE(throws(Errc::wrong_kind, [&] { WaitGroup::open("step", options); }, {"Barrier", "WaitGroup"}));
  EXPECT_ERRC(wrong_kind, Semaphore::open("step", options));
}

}  // namespace
}  // namespace convene::test::conformance
