// Permits of several slots, and resizing.

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "tests/proof/points/limited.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::ElementsAre;

// Waits for slots in a fiber, and then holds them.
struct SlotsWaiter {
  SlotsWaiter(const Semaphore& semaphore, int slots)
      : fiber([this, &semaphore, slots] {
          served = succeeds_or(Errc::invalid_argument, [&] { permit = semaphore.acquire(slots, "waiter"); });
        }) {}

  bool served = false;
  Permit permit;
  Fiber fiber;
};

// How many slots that process holds. No slot has two holders, and the count is that of the holders' slots.
std::int64_t slots_held_by(const Semaphore& semaphore, pid_t pid) {
  const Status status = semaphore.status();
  std::set<std::int64_t> held;
  std::int64_t own = 0;
  for (const Holder& holder : status.holders) {
    EXPECT_EQ(std::ssize(holder.slots), holder.tasks);
    for (const std::int64_t slot : holder.slots) EXPECT_TRUE(held.insert(slot).second) << "slot " << slot;
    if (holder.pid == pid) own += holder.tasks;
  }
  EXPECT_EQ(status.count, std::ssize(held));
  return own;
}

void expect_all_slots_free(const Semaphore& semaphore) {
  EXPECT_EQ(semaphore.status().count, 0);
  std::vector<std::int64_t> all(static_cast<std::size_t>(semaphore.slots()));
  std::iota(all.begin(), all.end(), 0);
  const std::optional<Permit> permit = semaphore.try_acquire(all.size());
  ASSERT_TRUE(permit);
  EXPECT_EQ(permit->slots(), all);
  expect_no_leak("s");
}

// Of a semaphore with nothing held, takes all slots but the first and the last.
Permit take_the_middle(const Semaphore& semaphore) {
  const Permit first = semaphore.acquire();
  return semaphore.acquire(semaphore.slots() - 2);
}

// The victim's two slots are 0 and 65, so its change is settled into the value and into two lent slots.
Semaphore grown_semaphore() {
  Semaphore semaphore = Semaphore::create("s", 2);
  semaphore.resize(66);
  return semaphore;
}

TEST(SlotsPoints, SeveralSlotsAreTakenTogetherOrNotAtAll) {
  at_every_point([](Stage& stage) {
    const Semaphore semaphore = grown_semaphore();
    Permit middle = take_the_middle(semaphore);
    stage.cast([&] {
      mark();
      const std::optional<Permit> permit = semaphore.try_acquire(2, "w");
      mark();
      EXPECT_TRUE(!permit || permit->slots() == (std::vector<std::int64_t>{0, 65}));
    });
    stage.interrupt();
    const std::int64_t taken = slots_held_by(semaphore, stage.pid());
    EXPECT_TRUE(taken == 2 || (taken == 0 && (stage.killed() || !stage.finished())));
    middle.release();
    SlotsWaiter rival(semaphore, 65);
    EXPECT_EQ(rival.served, taken == 0);
    stage.resume();
    answer_rings();
    EXPECT_TRUE(rival.served);
    EXPECT_EQ(slots_held_by(semaphore, getpid()), 65);
    rival.permit.release();
    expect_all_slots_free(semaphore);
  });
}

TEST(SlotsPoints, SeveralSlotsAreGivenBackTogether) {
  at_every_point([](Stage& stage) {
    const Semaphore semaphore = grown_semaphore();
    Permit middle = take_the_middle(semaphore);
    stage.cast([&] {
      Permit permit = semaphore.acquire(2, "w");
      mark();
      permit.release();
      mark();
    });
    SlotsWaiter next(semaphore, 2);
    stage.interrupt();
    stage.let_others_react();
    EXPECT_EQ(slots_held_by(semaphore, stage.pid()), next.served ? 0 : 2);
    EXPECT_TRUE(next.served || (!stage.killed() && !stage.finished()));
    stage.resume();
    answer_rings();
    EXPECT_THAT(next.permit.slots(), ElementsAre(0, 65));
    EXPECT_EQ(slots_held_by(semaphore, getpid()), 66);
    next.permit.release();
    middle.release();
    expect_all_slots_free(semaphore);
  });
}

// A wait for two slots, whose own place in the table becomes the permit's.
TEST(SlotsPoints, ALargeRequestKeepsItsTurnAndDelaysOthersOnlyBriefly) {
  at_every_point([](Stage& stage) {
    const Semaphore semaphore = Semaphore::create("s", 2);
    Permit ours = semaphore.acquire();
    stage.cast([&] {
      mark();
      const Permit permit = semaphore.acquire(2, "w");
      mark();
    });
    std::optional<SlotsWaiter> small;
    stage.interrupt([&] {
      small.emplace(semaphore, 1);
      EXPECT_FALSE(small->served && stage.slept());
      ours.release();
    });
    pass(2 * a_while);
    EXPECT_EQ(slots_held_by(semaphore, stage.pid()), small->served ? 0 : 2);
    EXPECT_TRUE(stage.killed() ? small->served : !small->served || !stage.finished());
    stage.resume([&] { small->permit.release(); });
    answer_rings();
    EXPECT_TRUE(small->served);
    EXPECT_EQ(unrung_sleeps(), 0);
    small->permit.release();
    expect_all_slots_free(semaphore);
  });
}

void grow_beside_a_waiter(Stage& stage, Kind kind) {
  const Limited limited(kind);
  limited.tasks().resize(1);
  Limited::Hold ours = limited.enter();
  RoomWaiter waiter(limited);
  stage.cast([&] {
    mark();
    limited.tasks().resize(2);
    mark();
  });
  stage.interrupt();
  stage.let_others_react();
  EXPECT_EQ(waiter.served(), limited.tasks().size() == 2);
  EXPECT_TRUE(waiter.served() || !stage.finished());
  // A victim that settles late must not undo this.
  const bool grew = waiter.served();
  limited.tasks().resize(1);
  stage.resume();
  EXPECT_EQ(limited.tasks().size(), grew || stage.killed() ? 1 : 2);
  limited.tasks().resize(2);
  answer_rings();
  limited.leave(waiter.hold);
  limited.leave(ours);
  limited.expect_all_free();
}

TEST(SlotsPoints, GrowingASemaphoreLetsAWaiterIn) {
  at_every_point([](Stage& stage) { grow_beside_a_waiter(stage, Kind::semaphore); });
}

TEST(SlotsPoints, RaisingALimitLetsAWaiterIn) {
  at_every_point([](Stage& stage) { grow_beside_a_waiter(stage, Kind::wait_group); });
}

TEST(SlotsPoints, ShrinkingRefusesTheWaiterThatNoLongerFits) {
  at_every_point([](Stage& stage) {
    const Semaphore semaphore = Semaphore::create("s", 3);
    Permit ours = semaphore.acquire();
    SlotsWaiter large(semaphore, 3);
    SlotsWaiter small(semaphore, 1);
    stage.cast([&] {
      mark();
      semaphore.resize(2);
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    EXPECT_EQ(large.fiber.ended(), semaphore.slots() == 2);
    EXPECT_EQ(small.served, large.fiber.ended());
    stage.resume();
    semaphore.resize(2);
    answer_rings();
    EXPECT_TRUE(large.fiber.ended() && !large.served);
    EXPECT_THAT(small.permit.slots(), ElementsAre(1));
    small.permit.release();
    ours.release();
    expect_all_slots_free(semaphore);
  });
}

// The victim is about to retake the number that it gave back, which the shrink puts out of range.
TEST(SlotsPoints, AnAcquireThatCrossesAShrinkStaysWithinIt) {
  at_every_point([](Stage& stage) {
    const Semaphore semaphore = Semaphore::create("s", 2);
    Permit ours = semaphore.acquire();
    const test::Scratch<bool> entered;
    stage.cast([&] {
      semaphore.acquire("w").release();
      mark();
      const std::optional<Permit> permit = semaphore.try_acquire("w");
      mark();
      *entered = permit.has_value();
    });
    stage.interrupt();
    semaphore.resize(1);
    const bool came_first = slots_held_by(semaphore, stage.pid()) == 1;
    stage.resume();
    EXPECT_EQ(*entered, came_first);
    ours.release();
    expect_all_slots_free(semaphore);
  });
}

}  // namespace
}  // namespace convene::proof
