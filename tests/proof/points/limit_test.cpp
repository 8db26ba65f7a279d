// Semaphores and groups with a limit. They share the queue, so most of its scenarios use a Semaphore alone.

#include <gmock/gmock.h>

#include <thread>

#include "shm/kinds/room_wait.hpp"
#include "tests/proof/points/limited.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using Hold = Limited::Hold;

// Long enough for a stopped waiter to be noticed at a tick, and then passed over.
constexpr auto until_passed_over = 2 * a_while;

struct Path {
  Kind kind = Kind::semaphore;
  bool toggles = false;   // The victim made the last change, in the slot that it keeps.
  bool own_slot = false;  // It keeps that slot for another label.
};

void prepare_path(const Limited& limited, const Path& path) {
  if (!path.toggles && !path.own_slot) return;
  Hold earlier = limited.enter(path.own_slot ? "another" : "w");
  limited.leave(earlier);
}

// The victim notes its hold only once it goes on, so the others keep theirs until then.
void hold_briefly(const Limited& limited, std::optional<Hold>& hold) {
  if (!hold) return;
  limited.note(*hold);
  limited.leave(*hold);
}

void take_the_last_slot(Stage& stage, const Path& path) {
  const Limited limited(path.kind);
  Hold ours = limited.enter();
  stage.cast([&] {
    prepare_path(limited, path);
    mark();
    std::optional<Hold> hold = limited.take("w");
    mark();
    hold_briefly(limited, hold);
  });
  stage.interrupt();
  RoomWaiter rival(limited);
  pass(a_while);
  EXPECT_NE(rival.served(), limited.is_held_by(stage.pid()));
  EXPECT_TRUE(stage.killed() ? rival.served() : !rival.served() || !stage.finished());
  if (rival.served()) {
    limited.leave(ours);
    ours = limited.enter();
  }
  stage.resume([&] { limited.leave(ours); });
  answer_rings();
  EXPECT_TRUE(rival.served());
  EXPECT_EQ(unrung_sleeps(), 0);
  limited.leave(ours);
  limited.leave(rival.hold);
  limited.expect_all_free();
}

void taking(const Path& path) {
  at_every_point([&](Stage& stage) { take_the_last_slot(stage, path); });
}

TEST(LimitPoints, AFirstAcquireLosesNoSlotAndSharesNone) { taking({}); }
TEST(LimitPoints, AFastAcquireLosesNoSlotAndSharesNone) { taking({.toggles = true}); }
TEST(LimitPoints, AnAcquireUnderAnotherLabelLosesNoSlotAndSharesNone) { taking({.own_slot = true}); }
TEST(LimitPoints, AStartStaysWithinTheLimit) { taking({.kind = Kind::wait_group}); }

// Each is served in turn, at a ring, when the one before it leaves.
void expect_served_in_turn(const Limited& limited, std::initializer_list<RoomWaiter*> waiters) {
  for (RoomWaiter* waiter : waiters) {
    answer_rings();
    ASSERT_TRUE(waiter->served());
    limited.leave(waiter->hold);
  }
}

void give_a_slot_back(Stage& stage, const Path& path) {
  const Limited limited(path.kind);
  Hold ours = path.toggles ? limited.enter() : Hold();
  stage.cast([&] {
    prepare_path(limited, path);
    Hold hold = limited.enter("w");
    limited.forget(hold);
    mark();
    Limited::give_back(hold);
    mark();
  });
  if (!path.toggles) ours = limited.enter();
  RoomWaiter first(limited);
  RoomWaiter second(limited);
  stage.interrupt();
  stage.let_others_react();
  EXPECT_NE(first.served(), limited.is_held_by(stage.pid()));
  EXPECT_TRUE(first.served() || (!stage.killed() && !stage.finished()));
  EXPECT_FALSE(second.served());
  // The slot has another holder by the time that the victim goes on.
  limited.leave(first.hold);
  answer_rings();
  EXPECT_EQ(second.served(), first.served());
  stage.resume();
  EXPECT_FALSE(limited.take("ours", 0s));
  expect_served_in_turn(limited, {&first, &second});
  limited.leave(ours);
  limited.expect_all_free();
}

void giving_back(const Path& path) {
  at_every_point([&](Stage& stage) { give_a_slot_back(stage, path); });
}

TEST(LimitPoints, AReleaseServesTheFirstWaiter) { giving_back({}); }
TEST(LimitPoints, AFastReleaseServesTheFirstWaiter) { giving_back({.toggles = true}); }
TEST(LimitPoints, AReleaseUnderAnotherLabelServesTheFirstWaiter) { giving_back({.own_slot = true}); }
TEST(LimitPoints, ADoneServesTheFirstWaiter) { giving_back({.kind = Kind::wait_group}); }

// The victim settles our taking or giving back of the first slot. By the time that it goes on, the opposite
// has happened, and the word is about the other slot.
void settle_late(Stage& stage, bool taken) {
  const Limited limited(Kind::semaphore);
  Hold first = limited.enter();
  if (!taken) limited.leave(first);
  stage.cast([&] {
    mark();
    limited.tasks().settle();
    mark();
  });
  stage.interrupt();
  if (!taken) first = limited.enter();
  Hold second = limited.enter();
  if (taken) limited.leave(first);
  limited.leave(second);
  stage.resume();
  second = limited.enter("another");
  limited.leave(first);
  limited.leave(second);
  limited.expect_all_free();
}

TEST(LimitPoints, ALateSettlerTakesNoSlotThatWasGivenBack) {
  at_every_point([](Stage& stage) { settle_late(stage, true); });
}

TEST(LimitPoints, ALateSettlerFreesNoSlotThatWasTakenAgain) {
  at_every_point([](Stage& stage) { settle_late(stage, false); });
}

void wait_for_room(Stage& stage, Kind kind) {
  const Limited limited(kind);
  std::array ours{limited.enter(), limited.enter()};
  const test::Scratch<int> turn;
  stage.cast([&] {
    mark();
    std::optional<Hold> hold = limited.take("w");
    mark();
    *turn = limited.served() - 2;
    hold_briefly(limited, hold);
  });
  std::optional<RoomWaiter> second;
  std::optional<RoomWaiter> third;
  stage.interrupt([&] {
    second.emplace(limited);
    third.emplace(limited);
    limited.leave(ours[0]);
  });
  pass(until_passed_over);
  const bool passed = second->served();
  EXPECT_NE(passed, limited.is_held_by(stage.pid()));
  EXPECT_TRUE(stage.killed() ? passed : !passed || !stage.finished());
  EXPECT_FALSE(third->served());
  stage.resume([&] {
    limited.leave(second->hold);
    answer_rings();
    limited.leave(third->hold);
  });
  // One that was passed over gets its place back.
  EXPECT_TRUE(*turn == (passed ? 1 : 0) || stage.killed() || !stage.slept());
  EXPECT_EQ(unrung_sleeps(), 0);
  expect_served_in_turn(limited, {&*second, &*third});
  limited.leave(ours[1]);
  limited.expect_all_free();
}

TEST(LimitPoints, AWaiterForAPermitKeepsItsTurnAndDelaysOthersOnlyBriefly) {
  at_every_point([](Stage& stage) { wait_for_room(stage, Kind::semaphore); });
}

TEST(LimitPoints, AWaiterToStartKeepsItsTurnAndDelaysOthersOnlyBriefly) {
  at_every_point([](Stage& stage) { wait_for_room(stage, Kind::wait_group); });
}

// Room comes while the victim is giving up, so the ring may be its to pass on.
void give_up_waiting(Stage& stage, const std::function<std::optional<Hold>(const Limited&)>& wait) {
  const Limited limited(Kind::semaphore);
  std::array ours{limited.enter(), limited.enter()};
  stage.cast([&] {
    std::optional<Hold> hold = wait(limited);
    hold_briefly(limited, hold);
  });
  std::optional<RoomWaiter> next;
  stage.interrupt([&] { next.emplace(limited); });
  limited.leave(ours[0]);
  stage.resume();
  stage.let_others_react();
  EXPECT_TRUE(next->served());
  limited.leave(next->hold);
  limited.leave(ours[1]);
  limited.expect_all_free();
}

TEST(LimitPoints, AWaiterThatTimesOutTakesNoSlotAndPassesItsRingOn) {
  at_every_point([](Stage& stage) {
    give_up_waiting(stage, [](const Limited& limited) {
      mark();
      std::optional<Hold> hold = limited.take("w", 20ms);
      mark();
      return hold;
    });
  });
}

// A wait below the public call, which would spend most of its instructions on throwing.
shm::RoomWait::Attempt taking_nothing() {
  return [](shm::u64) { return false; };
}

TEST(LimitPoints, ACancelledWaiterPassesItsRingOn) {
  at_every_point([](Stage& stage) {
    give_up_waiting(stage, [](const Limited& limited) {
      auto& tasks = limited.tasks();
      std::optional<shm::Effect> begun;
      const std::stop_source stop;
      stop.request_stop();
      std::optional<shm::RoomWait> wait(std::in_place, tasks, [&](shm::u64 place) {
        return (begun = tasks.try_begin({}, {}, place)).has_value();
      });
      wait->park();
      mark();
      const bool served = block(*wait, detail::never, stop.get_token());
      wait.reset();
      mark();
      EXPECT_EQ(served, begun.has_value());
      if (served) tasks.done(begun->slot);
      return std::nullopt;
    });
  });
}

// The first waiter is slow to wake, and both the victim and we pass it over. It is back in its place, and
// asleep, when the victim goes on.
TEST(LimitPoints, AWaiterThatIsPassedOverLateIsStillRung) {
  at_every_point([](Stage& stage) {
    const Limited limited(Kind::semaphore);
    std::array ours{limited.enter(), limited.enter()};
    RoomWaiter slow(limited);
    limited.leave(ours[0]);
    // Unlike `pass`, sleeping runs no fiber.
    const auto try_after_a_while = [&] {
      std::this_thread::sleep_for(a_while);
      return limited.take("ours", 0s);
    };
    EXPECT_FALSE(try_after_a_while());
    stage.cast([&] {
      std::this_thread::sleep_for(a_while);
      mark();
      std::optional<Hold> hold = limited.take("w", 0s);
      mark();
      hold_briefly(limited, hold);
    });
    stage.interrupt();
    std::optional<Hold> taken = try_after_a_while();
    if (!taken) taken = try_after_a_while();
    EXPECT_NE(taken.has_value(), limited.is_held_by(stage.pid()));
    answer_rings();
    EXPECT_FALSE(slow.served());
    stage.resume();
    answer_rings();
    hold_briefly(limited, taken);
    expect_served_in_turn(limited, {&slow});
    limited.leave(ours[1]);
    limited.expect_all_free();
  });
}

// Until it is settled, an expected member looks like one more running task.
TEST(LimitPoints, ExpectingAMemberHidesNoRoom) {
  at_every_point([](Stage& stage) {
    const Limited limited(Kind::wait_group);
    std::array ours{limited.enter(), limited.enter()};
    std::optional<shm::RoomWait> first(std::in_place, limited.tasks(), taking_nothing());
    first->park();
    RoomWaiter second(limited);
    limited.leave(ours[0]);
    stage.cast([&] {
      mark();
      limited.tasks().expect("db");
      mark();
    });
    stage.interrupt();
    first.reset();
    expect_served_in_turn(limited, {&second});
    stage.resume();
    ours[0] = limited.enter("db");
    EXPECT_FALSE(limited.take("ours", 0s));
    for (Hold& hold : ours) limited.leave(hold);
    limited.expect_all_free();
  });
}

void recover_room(Stage& stage, Kind kind) {
  const Limited limited(kind);
  ASSERT_TRUE(limited.tasks().grow(16));  // Or our own search for a slot would recover the dead.
  Hold ours = limited.enter();
  die_in([&] {
    const std::optional<Hold> hold = limited.take("holder");
    static_cast<void>(limited.take("waiter"));
  });
  RoomWaiter first(limited);
  RoomWaiter second(limited);
  stage.cast([&] {
    mark();
    limited.tasks().recover(shm::Search::everyone);
    mark();
  });
  stage.interrupt();
  stage.let_others_react();
  EXPECT_TRUE(first.served());
  // The victim may still mean to recover the slots, which now have other occupants.
  expect_no_leak("l");
  limited.leave(first.hold);
  answer_rings();
  RoomWaiter third(limited);
  stage.resume();
  answer_rings();
  EXPECT_FALSE(third.served());
  EXPECT_EQ(status("l").failure_count, kind == Kind::wait_group ? 1 : 0);
  expect_served_in_turn(limited, {&second, &third});
  limited.leave(ours);
  limited.expect_all_free();
}

TEST(LimitPoints, RecoveryGivesADeadHoldersPermitBackOnce) {
  at_every_point([](Stage& stage) { recover_room(stage, Kind::semaphore); });
}

TEST(LimitPoints, RecoveryGivesALostTasksRoomBackOnce) {
  at_every_point([](Stage& stage) { recover_room(stage, Kind::wait_group); });
}

// What the daemon does for a remote holder. If the daemon dies, the permit lasts as long as its lease.
TEST(LimitPoints, ARemotePermitIsGivenBackOrRunsOut) {
  at_every_point([](Stage& stage) {
    const Limited limited(Kind::semaphore);
    Hold ours = limited.enter();
    stage.cast([&] {
      auto& daemon = limited.tasks();
      mark();
      const auto begun = daemon.try_begin({.label = "w", .lease = {{"there", 1s}}});
      if (begun && daemon.renew(begun->lease())) static_cast<void>(daemon.finish(begun->lease(), {}));
      mark();
    });
    stage.interrupt();
    const bool leased = limited.is_held_by(0);
    EXPECT_FALSE(leased && stage.finished());
    RoomWaiter rival(limited);
    pass(1s - a_while);
    EXPECT_NE(rival.served(), leased);
    pass(2 * a_while);
    EXPECT_TRUE(rival.served());
    stage.resume();
    EXPECT_FALSE(limited.take("ours", 0s));
    limited.leave(rival.hold);
    limited.leave(ours);
    limited.expect_all_free();
  });
}

}  // namespace
}  // namespace convene::proof
