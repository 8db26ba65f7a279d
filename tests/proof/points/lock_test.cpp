#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <string>

#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::AnyOf;

// A Mutex, and who is inside it.
struct CriticalSection {
  // Goes in and out. Repairs the mutex only if it is told that `suspect` has died.
  void visit(pid_t suspect = 0) {
    try {
      mutex.lock();
    } catch (const Error& error) {
      EXPECT_EQ(error.errc(), Errc::owner_died);
      EXPECT_THAT(error.what(), testing::HasSubstr("pid " + std::to_string(suspect) + ","));
      EXPECT_TRUE(mutex.repair([&] { *occupied = false; }));
      ++repairs;
      mutex.lock();
    }
    EXPECT_FALSE(*occupied);
    mutex.unlock();
  }

  void enter() const {
    mutex.lock();
    *occupied = true;
  }

  void leave() const {
    *occupied = false;
    mutex.unlock();
  }

  [[nodiscard]] bool is_held_by(pid_t pid) const {
    const std::vector<Holder> holders = mutex.status().holders;
    return !holders.empty() && holders[0].pid == pid;
  }

  void expect_ordinary() {
    enter();
    const Fiber next([this] { visit(); });
    EXPECT_FALSE(next.ended());
    leave();
    answer_rings();
    EXPECT_TRUE(next.ended());
    EXPECT_EQ(mutex.status().waiters, 0);
    expect_no_leak("m");
  }

  Mutex mutex = Mutex::create("m");
  test::Scratch<bool> occupied;
  int repairs = 0;
};

// After the interruption, `visitors` get in unless the victim is stopped inside.
void expect_visits(Stage& stage, CriticalSection& room, std::initializer_list<const Fiber*> visitors) {
  stage.let_others_react();
  const bool blocked = !stage.killed() && room.is_held_by(stage.pid());
  for (const Fiber* visitor : visitors) EXPECT_TRUE(visitor->ended() || blocked);
  stage.resume();
  answer_rings();
  for (const Fiber* visitor : visitors) EXPECT_TRUE(visitor->ended());
  EXPECT_LE(room.repairs, stage.finished() ? 0 : 1);
  room.expect_ordinary();
}

TEST(LockPoints, LockingLeavesAFreeMutexOrOneThatNamesTheDead) {
  at_every_point([](Stage& stage) {
    CriticalSection room;
    stage.cast([&] {
      mark();
      room.enter();
      room.leave();
      mark();
    });
    stage.interrupt();
    const Fiber visitor([&] { room.visit(stage.pid()); });
    expect_visits(stage, room, {&visitor});
  });
}

TEST(LockPoints, UnlockingStrandsNoSleeper) {
  at_every_point([](Stage& stage) {
    CriticalSection room;
    stage.cast([&] {
      room.enter();
      mark();
      room.leave();
      mark();
    });
    const Fiber first([&] { room.visit(stage.pid()); });
    const Fiber second([&] { room.visit(stage.pid()); });
    stage.interrupt();
    expect_visits(stage, room, {&first, &second});
  });
}

// By its second sleep the victim has waited long enough to reserve the next turn.
TEST(LockPoints, AWaiterWithAReservationDelaysTheOthersOnlyBriefly) {
  at_every_point([](Stage& stage) {
    CriticalSection room;
    room.enter();
    stage.cast([&] {
      mark();
      room.enter();
      room.leave();
      mark();
    });
    std::optional<Fiber> visitor;
    const auto cue = [&] {
      visitor.emplace([&] { room.visit(stage.pid()); });
      room.leave();
    };
    stage.interrupt(cue, 2);
    expect_visits(stage, room, {&*visitor});
    EXPECT_LE(unrung_sleeps(), 1);
  });
}

TEST(LockPoints, AnUnfinishedRepairLeavesTheMutexBroken) {
  at_every_point([](Stage& stage) {
    CriticalSection room;
    die_in([&] {
      room.enter();
      mark();
    });
    static_cast<void>(room.mutex.status());
    const auto mend = [&] { *room.occupied = false; };
    const test::Scratch<bool> theirs;
    stage.cast([&] {
      mark();
      *theirs = room.mutex.repair(mend);
      mark();
    });
    stage.interrupt();
    const bool mended = !*room.occupied;
    bool ours = false;
    const Fiber rival([&] { ours = room.mutex.repair(mend); });
    pass(a_while);
    stage.resume();
    answer_rings();
    EXPECT_TRUE(rival.ended());
    EXPECT_TRUE(stage.finished() ? ours != *theirs : ours || mended);
    room.expect_ordinary();
  });
}

TEST(LockPoints, RecoveryTellsTheSleepersOfADeadHolderOnce) {
  at_every_point([](Stage& stage) {
    CriticalSection room;
    const pid_t dead = die_in([&] {
      room.enter();
      mark();
    });
    const Fiber visitor([&] { room.visit(dead); });
    stage.cast([&] {
      mark();
      static_cast<void>(room.mutex.status());
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    EXPECT_TRUE(visitor.ended());
    EXPECT_EQ(room.repairs, 1);
    room.enter();
    stage.resume();
    EXPECT_TRUE(room.is_held_by(getpid()));
    room.leave();
    room.expect_ordinary();
  });
}

// Too long for one instruction to copy.
using Row = std::array<long, 24>;

// Adds to every element, and returns the sum so far.
long add_to(const Shared<Row>& shared, long amount) {
  const auto guard = shared.lock();
  Row& row = *guard;
  EXPECT_EQ(std::ranges::count(row, row[0]), std::ssize(row)) << "the value is torn";
  for (long& element : row) element += amount;
  return row[0];
}

void update_value(Stage& stage, bool after_a_death) {
  const auto shared = Shared<Row>::create("s");
  add_to(shared, 1);
  if (after_a_death) {
    die_in([&] {
      const auto guard = shared.lock();
      std::fill_n(guard->begin(), 20, -1);
      mark();
    });
    static_cast<void>(shared.status());
  }
  stage.cast([&] {
    mark();
    {
      const auto guard = shared.lock();
      for (long& element : *guard) element += 10;
    }
    mark();
  });
  stage.interrupt();
  const Fiber rival([&] { add_to(shared, 100); });
  pass(a_while);
  EXPECT_TRUE(rival.ended() || !stage.killed());
  stage.resume();
  answer_rings();
  EXPECT_TRUE(rival.ended());
  EXPECT_THAT(add_to(shared, 0), AnyOf(111, stage.finished() ? 111 : 101));
  expect_no_leak("s");
}

TEST(LockPoints, AnUpdateOfASharedValueIsWholeOrUndone) {
  at_every_point([](Stage& stage) { update_value(stage, false); });
}

TEST(LockPoints, ARollbackThatIsInterruptedIsDoneAgain) {
  at_every_point([](Stage& stage) { update_value(stage, true); });
}

TEST(LockPoints, AnExplicitRollbackCommitsNothing) {
  at_every_point([](Stage& stage) {
    const auto shared = Shared<Row>::create("s");
    add_to(shared, 1);
    stage.cast([&] {
      auto guard = shared.lock();
      std::fill_n(guard->begin(), 20, -1);
      mark();
      guard.rollback();
      mark();
    });
    const Fiber rival([&] { add_to(shared, 100); });
    stage.interrupt();
    stage.let_others_react();
    EXPECT_TRUE(rival.ended() || (!stage.killed() && !stage.finished()));
    stage.resume();
    answer_rings();
    EXPECT_EQ(add_to(shared, 0), 101);
    expect_no_leak("s");
  });
}

// The victim tries for a value that we hold, or whose holder has died in the middle of an update.
void try_for_value(Stage& stage, std::chrono::nanoseconds timeout, bool holder_is_dead) {
  const auto shared = Shared<Row>::create("s");
  const auto tear = [&] {
    auto guard = shared.lock();
    std::fill_n(guard->begin(), 20, -1);
    return guard;
  };
  std::optional<Shared<Row>::Guard> ours;
  if (holder_is_dead) {
    die_in([&] {
      const auto guard = tear();
      mark();
    });
  } else {
    ours = tear();
  }
  const test::Scratch<bool> theirs;
  stage.cast([&] {
    mark();
    const auto guard = shared.try_lock_for(timeout);
    mark();
    *theirs = guard.has_value();
    if (!guard) return;
    for (long& element : **guard) element += 10;
  });
  stage.interrupt();
  const bool tried = stage.finished();
  const Fiber rival([&] { add_to(shared, 100); });
  if (ours) ours->rollback();
  stage.resume();
  stage.killed() ? pass(a_while) : answer_rings();
  EXPECT_TRUE(rival.ended());
  EXPECT_TRUE(*theirs == holder_is_dead || !tried || stage.killed());
  EXPECT_EQ(add_to(shared, 0), *theirs ? 110 : 100);
  expect_no_leak("s");
}

TEST(LockPoints, ATryLockRecoversTheLastCommitOfADeadHolder) {
  at_every_point([](Stage& stage) { try_for_value(stage, 0s, true); });
}

TEST(LockPoints, ATryLockThatTimesOutStrandsNoSleeper) {
  at_every_point([](Stage& stage) { try_for_value(stage, 20ms, false); });
}

}  // namespace
}  // namespace convene::proof
