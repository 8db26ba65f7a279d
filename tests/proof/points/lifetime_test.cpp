#include <gmock/gmock.h>

#include <filesystem>

#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::AnyOf;

// What `open` returns, or nothing if it throws one of `refusals`.
std::optional<WaitGroup> unless(std::initializer_list<Errc> refusals,
                                const std::function<WaitGroup()>& open) {
  try {
    return open();
  } catch (const Error& error) {
    EXPECT_THAT(refusals, testing::Contains(error.errc())) << error.what();
    return std::nullopt;
  }
}

void leave_expired_group() {
  die_in([] {
    const auto group = WaitGroup::create("g", 9);
    mark();
  });
}

// Once nobody has the group open, its name starts clean and no file stays behind.
void expect_clean_start() {
  EXPECT_ERRC(not_found, WaitGroup::open("g"));
  EXPECT_EQ(WaitGroup::create("g", 7).status().count, 7);
  for (const auto& entry : std::filesystem::directory_iterator(std::getenv("CONVENE_DIR"))) {
    EXPECT_EQ(entry.path().filename(), ".roll");
  }
}

// Takes the name while the victim is ending its last object, and keeps it when the victim goes on.
void expect_successor_survives(Stage& stage) {
  // Only a victim that is stopped while it unlinks can keep the name from us.
  std::optional<WaitGroup> next =
      unless({stage.killed() ? Errc::already_exists : Errc::unavailable, Errc::already_exists},
             [] { return WaitGroup::create("g", 5); });
  EXPECT_TRUE(next || (!stage.killed() && !stage.finished()));
  stage.resume();
  if (!next) next = WaitGroup::create("g", 5);
  EXPECT_EQ(status("g").count, 5);
  next->add(1);
  next.reset();
  expect_clean_start();
}

void create_group(Stage& stage, bool over_an_expired_one) {
  if (over_an_expired_one) leave_expired_group();
  const test::Scratch<bool> made;
  stage.cast([&] {
    mark();
    const auto group = unless({Errc::already_exists}, [] { return WaitGroup::create("g", 3); });
    mark();
    *made = group.has_value();
  });
  stage.interrupt();
  {
    const auto ours =
        unless({Errc::unavailable}, [] { return WaitGroup::open_or_create("g", 5, {.linger = 0s}); });
    EXPECT_TRUE(ours || (over_an_expired_one && !stage.killed()));
    stage.resume();
    if (ours) {
      EXPECT_EQ(status("g").count, *made ? 3 : 5);
    }
  }
  expect_clean_start();
}

TEST(LifetimePoints, ANameAppearsWithItsFirstCountOrNotAtAll) {
  at_every_point([](Stage& stage) { create_group(stage, false); });
}

TEST(LifetimePoints, CreatingOverAnExpiredObjectHasOneWinner) {
  at_every_point([](Stage& stage) { create_group(stage, true); });
}

TEST(LifetimePoints, AnOpenerThatRacesTheLastUserJoinsALivingObjectOrNone) {
  at_every_point([](Stage& stage) {
    stage.cast([] {
      mark();
      const auto group = unless({Errc::not_found}, [] { return WaitGroup::open("g"); });
      mark();
      if (!group) return;
      group->add(10);
      EXPECT_THAT(status("g").count, AnyOf(13, 15));
    });
    std::optional<WaitGroup> ours = WaitGroup::create("g", 3);
    stage.interrupt();
    ours.reset();
    ours = unless({Errc::already_exists}, [] { return WaitGroup::create("g", 5); });
    EXPECT_TRUE(stage.killed() ? ours.has_value() : !ours || !stage.finished());
    stage.resume();
    if (ours) {
      EXPECT_THAT(status("g").count, AnyOf(5, 15));
    }
    ours.reset();
    expect_clean_start();
  });
}

TEST(LifetimePoints, TheLastUserEndsItsOwnObjectAndNoOther) {
  at_every_point([](Stage& stage) {
    stage.cast([] {
      std::optional<WaitGroup> group = WaitGroup::create("g", 3);
      group->start().done();
      mark();
      group.reset();
      mark();
    });
    stage.interrupt();
    expect_successor_survives(stage);
  });
}

TEST(LifetimePoints, ExpiryDeletesTheExpiredObjectAndNoOther) {
  at_every_point([](Stage& stage) {
    leave_expired_group();
    stage.cast([] {
      mark();
      collect_garbage();
      mark();
    });
    stage.interrupt();
    expect_successor_survives(stage);
  });
}

TEST(LifetimePoints, AnObjectThatIsOpenedWithinItsLingerDoesNotExpire) {
  at_every_point([](Stage& stage) {
    die_in([] {
      const auto group = WaitGroup::create("g", 9, {.linger = 1s});
      const Task task = group.start();
      mark();
    });
    stage.cast([] {
      mark();
      collect_garbage();
      mark();
    });
    stage.interrupt();
    {
      const auto group = WaitGroup::open("g");
      pass(2s);
      stage.resume();
      EXPECT_EQ(collect_garbage(), 0U);
      EXPECT_EQ(group.status().count, 9);
      EXPECT_EQ(group.status().failure_count, 1);
    }
    pass(1s + a_while);
    expect_clean_start();
  });
}

TEST(LifetimePoints, RemovalEndsTheObjectOrLeavesItUntouched) {
  at_every_point([](Stage& stage) {
    stage.cast([] {
      mark();
      remove("g");
      mark();
    });
    {
      const auto group = WaitGroup::create("g", 3);
      const Fiber wait([&] { EXPECT_ERRC(removed, group.wait()); });
      stage.interrupt();
      stage.let_others_react();
      if (wait.ended()) return expect_successor_survives(stage);
      EXPECT_FALSE(stage.finished());
      EXPECT_EQ(status("g").count, 3);
      stage.killed() ? remove("g") : stage.resume();
      answer_rings();
      EXPECT_TRUE(wait.ended());
    }
    expect_clean_start();
  });
}

}  // namespace
}  // namespace convene::proof
