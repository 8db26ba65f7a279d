// Permits of several slots, and resizing.

#include <array>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {
namespace {

class Slots : public Scenario {
 protected:
  [[nodiscard]] Semaphore create(std::int64_t slots) const {
    return Semaphore::create("gpus", slots, options);
  }

  [[nodiscard]] Options with_limit(std::int64_t limit) const {
    Options limited = options;
    limited.limit = limit;
    return limited;
  }

  static std::future<Permit> waiting_for(const Semaphore& gpus, std::int64_t slots) {
    return blocked(gpus, [&gpus, slots] { return gpus.try_acquire_for(patience, slots).value(); });
  }

  static std::vector<std::int64_t> from_to(std::int64_t first, std::int64_t last) {
    std::vector<std::int64_t> numbers(static_cast<std::size_t>(last - first + 1));
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
  }
};

INSTANTIATE_TEST_SUITE_P(, Slots, testing::ValuesIn(routes), route_name);

TEST_P(Slots, AreTakenAndGivenBackTogether) {
  const auto gpus = create(4);
  Permit first = gpus.acquire();
  Permit middle = gpus.acquire(2, "middle");
  EXPECT_THAT(first.slots(), ElementsAre(0));
  first.release();
  EXPECT_FALSE(gpus.try_acquire(3));
  Permit around = gpus.try_acquire(2, "around").value();
  EXPECT_THAT(around.slots(), ElementsAre(0, 3));
  EXPECT_EQ(around.slot(), 0);
  EXPECT_GT(around.token(), middle.token());

  const Status status = gpus.status();
  EXPECT_EQ(status.count, 4);
  const auto holds = [](const std::string& label, int one, int other) {
    return AllOf(Field(&Holder::label, label), Field(&Holder::tasks, 2), Field(&Holder::slot, one),
                 Field(&Holder::slots, ElementsAre(one, other)));
  };
  EXPECT_THAT(status.holders, UnorderedElementsAre(holds("middle", 1, 2), holds("around", 0, 3)));

  around.release();
  EXPECT_FALSE(gpus.try_acquire(3));
  EXPECT_THAT(gpus.acquire(2).slots(), ElementsAre(0, 3));
  middle.release();
  EXPECT_THAT(gpus.try_acquire_until(std::chrono::steady_clock::now(), 4)->slots(), ElementsAre(0, 1, 2, 3));
}

TEST_P(Slots, ANumberThatMakesNoSenseIsRefusedAtOnce) {
  const auto gpus = create(4);
  const Permit held = gpus.acquire();
  EXPECT_TRUE(throws(Errc::invalid_argument, [&] { static_cast<void>(gpus.acquire(5)); }, {"5", "4"}));
  for (const std::int64_t slots : {0L, -1L, (1L << 32) + 1, INT64_MIN, INT64_MAX})
    EXPECT_ERRC(invalid_argument, gpus.acquire(slots));
  EXPECT_ERRC(invalid_argument, gpus.resize(0));
  EXPECT_ERRC(invalid_argument, gpus.resize(-1));
  EXPECT_ERRC(limit_reached, gpus.resize(max_size + 1));
  EXPECT_EQ(gpus.slots(), 4);
  EXPECT_EQ(gpus.status().count, 1);
  const auto group = WaitGroup::create("group", 0, options);
  EXPECT_TRUE(throws(Errc::wrong_kind, [&] { group.resize(2); }, {"no limit"}));
}

TEST_P(Slots, SmallRequestsDoNotPassALargeOne) {
  const auto gpus = create(8);
  Permit reader = gpus.acquire();
  auto writer = waiting_for(gpus, 8);
  auto late_reader = waiting_for(gpus, 1);
  EXPECT_EQ(gpus.status().waiters, 2);
  EXPECT_FALSE(gpus.try_acquire());
  EXPECT_FALSE(gpus.try_acquire_for(200ms));
  reader.release();
  Permit all = writer.get();
  EXPECT_EQ(all.slots(), from_to(0, 7));
  EXPECT_TRUE(is_blocked(late_reader));
  all.release();
  EXPECT_EQ(late_reader.get().slot(), 0);
}

TEST_P(Slots, ALargeRequestThatGivesUpLetsThoseBehindItIn) {
  const auto gpus = create(3);
  const Permit held = gpus.acquire();
  std::stop_source source;
  auto large = blocked(gpus, [&] { return gpus.acquire(3, "large", source.get_token()); });
  auto small = waiting_for(gpus, 2);
  source.request_stop();
  EXPECT_ERRC(cancelled, large.get());
  EXPECT_THAT(small.get().slots(), ElementsAre(1, 2));
}

TEST_P(Slots, AKilledHolderGivesAllOfItsSlotsBack) {
  const auto gpus = create(3);
  const auto victim = peer("acquire-two", "gpus", "victim");
  auto waiter = waiting_for(gpus, 3);
  victim->process().kill();
  EXPECT_THAT(waiter.get().slots(), ElementsAre(0, 1, 2));
}

TEST_P(Slots, AKilledLargeRequestHoldsNobodyUp) {
  const auto gpus = create(2);
  const Permit held = gpus.acquire();
  const auto victim = start_peer("acquire-two", "gpus", "victim");
  ASSERT_TRUE(eventually([&] { return gpus.status().waiters == 1; }));
  auto waiter = waiting_for(gpus, 1);
  victim->process().kill();
  EXPECT_EQ(waiter.get().slot(), 1);
}

TEST_P(Slots, GrowingLetsTheWaitersIn) {
  const auto gpus = create(1);
  const Permit held = gpus.acquire();
  auto second = waiting_for(gpus, 1);
  auto third = waiting_for(gpus, 1);
  Semaphore::open("gpus", options).resize(3);
  const std::array permits{second.get(), third.get()};
  EXPECT_THAT((std::array{permits[0].slot(), permits[1].slot()}), UnorderedElementsAre(1, 2));
  EXPECT_EQ(gpus.slots(), 3);
  EXPECT_FALSE(gpus.try_acquire());
}

TEST_P(Slots, AfterShrinkingNobodyEntersUntilThereIsRoom) {
  const auto gpus = create(4);
  Permit low = gpus.acquire(3);
  Permit high = gpus.acquire();
  low.release();
  low = gpus.acquire(2, "low");
  gpus.resize(2);
  high.check();
  EXPECT_EQ(gpus.status().count, 3);
  high.release();
  EXPECT_FALSE(gpus.try_acquire());
  low.release();
  EXPECT_THAT(gpus.acquire(2).slots(), ElementsAre(0, 1));
}

TEST_P(Slots, ASlotBeyondTheNewSizeIsNotGivenOutAgain) {
  const auto gpus = create(4);
  Permit low = gpus.acquire(3);
  Permit high = gpus.acquire();
  low.release();
  gpus.resize(2);
  high.release();
  EXPECT_EQ(gpus.acquire().slot(), 0);
}

TEST_P(Slots, ShrinkingRefusesAWaiterThatWantsMoreThanIsLeft) {
  const auto gpus = create(4);
  Permit held = gpus.acquire(4);
  auto possible = waiting_for(gpus, 2);
  auto impossible = waiting_for(gpus, 3);
  gpus.resize(2);
  EXPECT_ERRC(invalid_argument, impossible.get());
  EXPECT_TRUE(is_blocked(possible));
  held.release();
  EXPECT_THAT(possible.get().slots(), ElementsAre(0, 1));
}

TEST_P(Slots, TheSmallestSemaphoreCanBecomeTheLargest) {
  const auto gpus = create(1);
  const Permit first = gpus.acquire();
  gpus.resize(max_size);
  Permit most = gpus.acquire(max_size - 2);
  EXPECT_EQ(most.slots(), from_to(1, max_size - 2));
  const Permit last = gpus.acquire();
  EXPECT_EQ(last.slot(), max_size - 1);
  EXPECT_FALSE(gpus.try_acquire());
  most.release();
  EXPECT_EQ(gpus.acquire(100).slots(), from_to(1, 100));
}

TEST_P(Slots, AnOpenerMayGiveTheFirstSizeOrThePresentOne) {
  const auto gpus = create(2);
  gpus.resize(3);
  gpus.resize(4);
  EXPECT_EQ(Semaphore::open_or_create("gpus", 2, options).slots(), 4);
  EXPECT_EQ(Semaphore::open_or_create("gpus", 4, options).slots(), 4);
  EXPECT_TRUE(throws(Errc::wrong_kind, [&] { Semaphore::open_or_create("gpus", 3, options); }, {"4", "3"}));
}

TEST_P(Slots, AGroupsLimitChangesWhileItsTasksRun) {
  const auto group = WaitGroup::create("group", 0, with_limit(1));
  Task first = group.start();
  auto waiter = blocked(group, [&] { return group.try_start_for(patience).value(); });
  group.resize(2);
  Task second = waiter.get();
  EXPECT_EQ(WaitGroup::open_or_create("group", 0, with_limit(1)).status().size, 2);
  group.resize(1);
  first.done();
  EXPECT_FALSE(group.try_start());
  second.done();
  group.try_start().value().done();
  EXPECT_TRUE(group.wait_for(0s));
}

TEST_P(Slots, NoneIsHeldTwiceUnderMixedRequestsAndResizing) {
  constexpr int most = 7;
  const auto gpus = create(3);
  std::array<std::atomic<int>, most> users{};
  in_parallel(6, [&](int thread) {
    std::minstd_rand random(static_cast<unsigned>(thread) + 1);
    for (int i = 0; i < 15; ++i) {
      if (thread == 0) gpus.resize(3 + static_cast<int>(random() % (most - 2)));
      const std::size_t wanted = 1 + random() % 3;
      const Permit permit = gpus.try_acquire_for(patience, wanted).value();
      EXPECT_EQ(permit.slots().size(), wanted);
      for (const std::int64_t slot : permit.slots()) EXPECT_EQ(++users.at(static_cast<std::size_t>(slot)), 1);
      std::this_thread::yield();
      for (const std::int64_t slot : permit.slots()) --users.at(static_cast<std::size_t>(slot));
    }
  });
  EXPECT_EQ(gpus.status().count, 0);
}

}  // namespace
}  // namespace convene::test::conformance
