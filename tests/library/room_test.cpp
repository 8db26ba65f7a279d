// What is particular to the queue for permits in shared memory.

#include <poll.h>

#include <fstream>
#include <thread>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Room = InTempDir;

// Waits for that many permits through one Poller, and checks that they come in order.
void acquire_in_a_crowd(const Semaphore& semaphore, int waits, const Handshake& in_line) {
  Poller poller;
  std::vector<Pending> pending;
  pending.reserve(static_cast<std::size_t>(waits));
  int served = 0;
  for (int number = 0; number < waits; ++number) {
    pending.push_back(poller.acquire(semaphore, "", [&, number](const std::exception_ptr& error, Permit) {
      EXPECT_FALSE(error);
      EXPECT_EQ(served++, number);
    }));
  }
  poller.dispatch();
  in_line.post();
  for (pollfd readable{poller.fd(), POLLIN, 0}; served < waits; poller.dispatch())
    ASSERT_NE(poll(&readable, 1, static_cast<int>(std::chrono::milliseconds(patience).count())), 0);
}

// Passed over one at a time, each of its waits would take a millisecond.
TEST_F(Room, AllWaitsOfAStoppedProcessArePassedOverAtOnceAndGetTheirPlacesBack) {
  constexpr int waits = 30'000;
  const auto semaphore = Semaphore::create("", 1);
  Permit permit = semaphore.acquire();
  const Handshake in_line;
  Child crowd([&] { acquire_in_a_crowd(semaphore, waits, in_line); });
  in_line.wait();
  crowd.stop();
  permit.release();
  permit = semaphore.try_acquire_for(patience / 2).value();
  crowd.resume();
  permit.release();
  EXPECT_EQ(crowd.wait(), 0);
}

TEST_F(Room, AStoppedRequestThatDoesNotFitIsPassedOverAndGetsItsPlaceBack) {
  const auto semaphore = Semaphore::create("", 2);
  Permit held = semaphore.acquire();
  Child writer = blocked(semaphore, [&] { EXPECT_THAT(semaphore.acquire(2).slots(), ElementsAre(0, 1)); });
  EXPECT_FALSE(semaphore.try_acquire_for(a_while));
  writer.stop();
  EXPECT_TRUE(semaphore.try_acquire_for(patience));
  writer.resume();
  EXPECT_TRUE(eventually([&] { return !semaphore.try_acquire(); }));
  held.release();
  EXPECT_EQ(writer.wait(), 0);
}

TEST_F(Room, EventLoopsRestWhileALargeRequestWaits) {
  const auto semaphore = Semaphore::create("", 2);
  const Permit held = semaphore.acquire();
  Poller large;
  Poller small;
  const auto ignore = [](const std::exception_ptr&, Permit) {};
  const Pending writer = large.acquire(semaphore, 2, "", ignore);
  const Handshake turn;
  const Handshake dispatched;
  constexpr int rounds = 200;
  Child reader([&] {
    const Pending pending = small.acquire(semaphore, "", ignore);
    for (int round = 0; round < rounds; ++round, dispatched.post()) {
      turn.wait();
      small.dispatch();
    }
  });
  // The two loops take strict turns, and the writer's counts how often it was woken.
  int woken = 0;
  const auto start = steady_clock::now();
  for (int round = 0; round < rounds; ++round) {
    turn.post();
    dispatched.wait();
    pollfd readable{large.fd(), POLLIN, 0};
    woken += poll(&readable, 1, 0);
    large.dispatch();
  }
  EXPECT_LT(woken, rounds / 4 + (steady_clock::now() - start) / 50ms);
}

TEST_F(Room, AWriterIsNotStarvedByReadersThatAlwaysOverlap) {
  const auto lock = Semaphore::create("", 64);
  const Scratch<std::atomic<bool>> written;
  const Handshake reading;
  std::vector<Child> readers = children(2, [&](int) {
    Permit held = lock.acquire();
    reading.post();
    // A reader lets go only when it has its next permit, or is refused.
    for (const auto end = steady_clock::now() + patience; !*written && steady_clock::now() < end;) {
      held = lock.try_acquire().value_or(Permit());
      std::this_thread::sleep_for(100us);
    }
  });
  reading.wait(2);
  EXPECT_TRUE(lock.try_acquire_for(patience / 2, lock.slots()));
  *written = true;
  expect_success(readers);
}

TEST_F(Room, OnlySeveralSlotsOrAnotherSizeChangeTheFormat) {
  const auto format_of = [&](const Semaphore& semaphore) {
    constexpr int after_magic = 8;
    return std::ifstream(dir() / semaphore.name()).seekg(after_magic).get();
  };
  const auto several = Semaphore::create("", 2);
  const auto resized = Semaphore::create("", 2);
  several.acquire(1).release();
  EXPECT_ERRC(invalid_argument, several.acquire(3));
  resized.resize(2);
  EXPECT_ERRC(invalid_argument, resized.resize(0));
  EXPECT_EQ(format_of(several), 2);
  EXPECT_EQ(format_of(resized), 2);
  several.acquire(2).release();
  resized.resize(3);
  EXPECT_EQ(format_of(several), 3);
  EXPECT_EQ(format_of(resized), 3);
}

}  // namespace
}  // namespace convene::test
