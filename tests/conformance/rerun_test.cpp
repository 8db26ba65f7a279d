// A job that runs again under the same names.

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {
namespace {

class Reruns : public Scenario {
 protected:
  Reruns() { options.linger = 1h; }

  [[nodiscard]] Barrier open_step() const { return Barrier::open_or_create("step", {"a", "b"}, options); }

  void await_break() const {
    ASSERT_TRUE(eventually([&] { return status("step", options).failure_count == 1; }));
  }
};

INSTANTIATE_TEST_SUITE_P(, Reruns, testing::ValuesIn(routes), route_name);

TEST_P(Reruns, ABarrierIsMadeAfreshOnceAllItsMembersHaveComeAndGone) {
  for (const bool fails : {false, true, false}) {
    Member a = open_step().join("a");
    Member b = open_step().join("b");
    EXPECT_FALSE(a.arrive_and_wait_for(0s));
    EXPECT_EQ(b.arrive_and_wait(), 0U);
    fails ? b.fail("broke") : b.arrive_and_drop();
    EXPECT_ERRC(nothing_to_claim, open_step().join("b"));
    a.arrive_and_drop();
  }
  EXPECT_EQ(Barrier::create("step", 3, options).status().unclaimed, 3);
}

TEST_P(Reruns, VacanciesAreForThoseWhoOpenTheBarrierAndNotForANewRun) {
  options.replace_within = forever;
  const auto run_one_phase = [&](Member me) {
    const std::uint64_t phase = me.arrive_and_wait();
    me.fail("broke");
    return phase;
  };
  EXPECT_EQ(run_one_phase(Barrier::open_or_create("alone", 1, options).join()), 0U);
  EXPECT_EQ(run_one_phase(Barrier::open("alone", options).join()), 1U);
  EXPECT_EQ(run_one_phase(Barrier::open_or_create("alone", 1, options).join()), 0U);
}

TEST_P(Reruns, AFirstMembersDeathIsToldToItsOwnRunAndNotToTheNext) {
  const auto first = peer("rerun", "step", "a");
  const auto late = GetParam() == Route::local ? std::optional(open_step()) : std::nullopt;
  first->process().kill();
  await_break();
  EXPECT_EQ(open_step().status().failure_count, 1);
  if (late) return;  // A handle keeps the run going. tests/library has the local rules.
  const auto next = peer("rerun", "step", "a");
  EXPECT_EQ(status("step", options).failure_count, 0);
  EXPECT_THAT(status("step", options).holders, ElementsAre(Field(&Holder::label, "a")));
}

TEST_P(Reruns, AProcessThatGaveUpOnARunBeginsTheNextClean) {
  const auto open = [&] { return Barrier::open_or_create("abandoned", {"a", "b"}, options); };
  open().join("a").fail("b never came");
  EXPECT_EQ(open().status().failure_count, 0);
}

TEST_P(Reruns, ThoseWhoLeaveABrokenBarrierHaveNotFailedIt) {
  const auto step = Barrier::create("step", 3, options);
  Member told = step.join("told");
  Member other = step.join("other");
  step.join("cause").fail("broke");
  told.fail("it is broken");
  EXPECT_THAT(failures_of([&] { other.arrive_and_wait(); }), ElementsAre(failure("cause", "broke")));
  EXPECT_EQ(step.status().failure_count, 1);
  EXPECT_EQ(step.status().count, 1);
}

TEST_P(Reruns, OtherMembersThanAnObjectWasMadeWithAreRefused) {
  const auto group = WaitGroup::open_or_create("group", {"a", "b"}, options);
  group.claim("a").done();
  group.expect("c");
  EXPECT_TRUE(throws(Errc::wrong_kind,
                     [&] {
                       WaitGroup::open_or_create("group", {"b", "c"}, options);
                     },
                     {"other members"}));
  EXPECT_EQ(WaitGroup::open_or_create("group", {"b", "a"}, options).status().count, 2);
  EXPECT_EQ(WaitGroup::open_or_create("group", 0, options).status().count, 2);
  const auto plain = WaitGroup::create("plain", 0, options);
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("plain", {"a"}, options));
  const auto step = open_step();
  EXPECT_ERRC(wrong_kind, Barrier::open_or_create("step", {"a", "c"}, options));
}

TEST_P(Reruns, TokensGrowAcrossARemoval) {
  const std::uint64_t before = Semaphore::open_or_create("gpus", 1, options).acquire().token();
  remove("gpus", options);
  EXPECT_GT(Semaphore::open_or_create("gpus", 1, options).acquire().token(), before);
}

}  // namespace
}  // namespace convene::test::conformance
