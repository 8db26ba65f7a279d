// A Semaphore and its permits.

#include <array>
#include <atomic>
#include <thread>

#include "tests/conformance/scenario.hpp"

namespace convene::test::conformance {
namespace {

class Semaphores : public Scenario {
 protected:
  [[nodiscard]] Semaphore create(std::int64_t slots) const {
    return Semaphore::create("gpus", slots, options);
  }

  static std::future<Permit> waiting_on(const Semaphore& gpus) {
    return blocked(gpus, [&gpus] { return gpus.try_acquire_for(patience).value(); });
  }
};

INSTANTIATE_TEST_SUITE_P(, Semaphores, testing::ValuesIn(routes), route_name);

TEST_P(Semaphores, EachHolderHasItsOwnSlotAndStatusShowsIt) {
  const auto gpus = create(2);
  const Permit first = gpus.acquire("train");
  const Permit second = Semaphore::open("gpus", options).try_acquire("serve").value();
  EXPECT_THAT((std::array{first.slot(), second.slot()}), UnorderedElementsAre(0, 1));
  EXPECT_GT(second.token(), first.token());
  EXPECT_FALSE(gpus.try_acquire());
  first.check();
  const Status status = gpus.status();
  EXPECT_EQ(status.kind, Kind::semaphore);
  EXPECT_EQ(status.size, 2);
  EXPECT_EQ(status.count, 2);
  const auto holds = [](const std::string& label, const Permit& permit) {
    return AllOf(Field(&Holder::pid, shown()), Field(&Holder::label, label),
                 Field(&Holder::slot, permit.slot()));
  };
  EXPECT_THAT(status.holders, UnorderedElementsAre(holds("train", first), holds("serve", second)));
}

TEST_P(Semaphores, APermitIsGivenBackOnceByReleaseDestructionOrOverwriting) {
  const auto gpus = create(2);
  Permit permit = gpus.acquire();
  permit = gpus.acquire();
  static_cast<void>(gpus.try_acquire().value());
  Permit moved = std::move(permit);
  const Permit other = gpus.try_acquire().value();
  std::thread([&] { moved.release(); }).join();
  const Permit next = gpus.try_acquire().value();
  moved.release();
  EXPECT_FALSE(gpus.try_acquire());
  EXPECT_EQ(gpus.status().failure_count, 0);
}

TEST_P(Semaphores, NoSlotIsSharedAndItsTokensOnlyGrow) {
  constexpr int slots = 3;
  const auto gpus = create(slots);
  std::array<std::atomic<int>, slots> users{};
  std::atomic<std::uint64_t> highest_released = 0;
  in_parallel(8, [&](int) {
    for (int i = 0; i < 15; ++i) {
      const std::uint64_t earlier = highest_released;
      const Permit permit = gpus.try_acquire_for(patience).value();
      EXPECT_GT(permit.token(), earlier);
      std::atomic<int>& slot = users.at(static_cast<std::size_t>(permit.slot()));
      EXPECT_EQ(++slot, 1);
      std::this_thread::yield();
      --slot;
      highest_released = permit.token();
    }
  });
  EXPECT_EQ(gpus.status().count, 0);
}

TEST_P(Semaphores, WaitersAreServedInOrderOfArrival) {
  const auto gpus = create(1);
  Permit permit = gpus.acquire();
  std::vector<std::future<Permit>> line;
  line.push_back(blocked(gpus, [&] { return gpus.acquire(); }));
  for (int i = 0; i < 3; ++i) line.push_back(waiting_on(gpus));
  for (std::future<Permit>& next : line) {
    EXPECT_TRUE(is_blocked(next));
    const std::uint64_t earlier = permit.token();
    permit.release();
    permit = next.get();
    EXPECT_GT(permit.token(), earlier);
  }
}

TEST_P(Semaphores, AWaiterThatTimesOutOrIsCancelledTakesNoSlot) {
  const auto gpus = create(1);
  Permit permit = gpus.acquire();
  std::stop_source source;
  auto cancelled = blocked(gpus, [&] { return gpus.acquire("cancelled", source.get_token()); });
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(gpus.try_acquire_for(30ms));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
  EXPECT_FALSE(gpus.try_acquire_until(std::chrono::system_clock::now() + 1ms));
  source.request_stop();
  EXPECT_ERRC(cancelled, cancelled.get());
  EXPECT_ERRC(cancelled, gpus.try_acquire_for(patience, "", source.get_token()));
  EXPECT_TRUE(eventually([&] { return gpus.status().waiters == 0; }));
  permit.release();
  EXPECT_THAT(gpus.status().holders, IsEmpty());
  EXPECT_TRUE(gpus.try_acquire());
}

TEST_P(Semaphores, AStopThatCrossesAReleaseLosesNoSlot) {
  const auto gpus = create(1);
  for (int round = 0; round < 10; ++round) {
    Permit permit = gpus.try_acquire_for(patience / 2).value();  // Sooner than a stray lease would end.
    std::stop_source source;
    auto racer = blocked(gpus, [&] { static_cast<void>(gpus.acquire("racer", source.get_token())); });
    in_parallel(2,
                [&](int i) { i == round % 2 ? permit.release() : static_cast<void>(source.request_stop()); });
    try {
      racer.get();
    } catch (const Error& error) {
      EXPECT_EQ(error.errc(), Errc::cancelled) << error.what();
    }
    ASSERT_TRUE(eventually([&] { return gpus.status().waiters == 0; }));
    ASSERT_THAT(gpus.status().holders, IsEmpty());
  }
}

TEST_P(Semaphores, AKilledHoldersSlotPassesOnWithAGreaterTokenAndNoFailure) {
  const auto gpus = create(2);
  const Permit kept = gpus.acquire();
  const auto victim = peer("acquire", "gpus", "victim");
  auto waiter = waiting_on(gpus);
  victim->process().kill();
  const Permit next = waiter.get();
  EXPECT_EQ(next.slot(), 1 - kept.slot());
  EXPECT_GT(next.token(), kept.token() + 1);
  EXPECT_EQ(gpus.status().failure_count, 0);
}

TEST_P(Semaphores, ADeadOrStoppedWaiterHoldsNobodyUpForLong) {
  const auto gpus = create(1);
  Permit permit = gpus.acquire();
  const auto dead = start_peer("acquire", "gpus", "dead");
  const auto stopped = start_peer("acquire", "gpus", "stopped");
  ASSERT_TRUE(eventually([&] { return gpus.status().waiters == 2; }));
  auto waiter = waiting_on(gpus);
  stopped->process().stop();
  dead->process().kill();
  permit.release();
  EXPECT_EQ(waiter.get().slot(), 0);
}

TEST_P(Semaphores, RemoveEndsItsWaiters) {
  const auto gpus = create(1);
  const Permit permit = gpus.acquire();
  auto waiter = waiting_on(gpus);
  remove("gpus", options);
  EXPECT_ERRC(removed, waiter.get());
  EXPECT_TRUE(create(1).try_acquire());
}

TEST_P(Semaphores, TokensGoOnGrowingWhenTheNameIsUsedAgain) {
  std::uint64_t earlier = 0;
  for (int round = 0; round < 3; ++round) {
    const auto gpus = create(1);
    for (int i = 0; i < 3; ++i) {
      const std::uint64_t token = gpus.acquire().token();
      EXPECT_GT(token, earlier);
      earlier = token;
    }
    remove("gpus", options);
  }
  EXPECT_LE(earlier, std::uint64_t{INT64_MAX});
}

TEST_P(Semaphores, ABadOrDifferentSizeOrKindIsRefused) {
  EXPECT_ERRC(invalid_argument, create(0));
  EXPECT_ERRC(invalid_argument, create(-1));
  EXPECT_TRUE(
      throws(Errc::limit_reached, [&] { static_cast<void>(create(max_size + 1)); }, {"gpus", "16384"}));
  EXPECT_ERRC(not_found, Semaphore::open("gpus", options));
  const auto gpus = create(max_size);
  EXPECT_ERRC(already_exists, create(max_size));
  EXPECT_TRUE(
      throws(Errc::wrong_kind, [&] { Semaphore::open_or_create("gpus", 7, options); }, {"16384", "7"}));
  EXPECT_ERRC(invalid_argument, Semaphore::open_or_create("gpus", 0, options));
  EXPECT_EQ(Semaphore::open_or_create("gpus", max_size, options).slots(), max_size);
  EXPECT_EQ(Semaphore::open("gpus", options).slots(), max_size);
  EXPECT_TRUE(
      throws(Errc::wrong_kind, [&] { WaitGroup::open("gpus", options); }, {"Semaphore", "WaitGroup"}));
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("gpus", 0, options));
  EXPECT_ERRC(wrong_kind, Barrier::open_or_create("gpus", max_size, options));
  const auto group = WaitGroup::create("group", 0, options);
  EXPECT_ERRC(wrong_kind, Semaphore::open("group", options));
}

}  // namespace
}  // namespace convene::test::conformance
