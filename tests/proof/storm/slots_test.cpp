// Permits of mixed sizes on a semaphore that one of the workers keeps resizing.

#include <array>
#include <atomic>
#include <convene/convene.hpp>
#include <cstdio>

#include "tests/proof/storm/storm.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

constexpr std::array<std::int64_t, 6> pool_sizes{1, 2, 3, 5, 64, 70};

struct PoolLedger {
  std::array<std::atomic<std::uint64_t>, pool_sizes.back()> tokens;  // Of each slot's last holder.
  std::atomic<std::uint64_t> resizes;                                // Odd while one is under way.
  std::atomic<std::int64_t> size;                                    // Right while `resizes` is even.
  std::atomic<std::uint64_t> holds;
};

void resize_pool(const Semaphore& pool, PoolLedger& ledger, std::int64_t size) {
  ledger.resizes |= 1;
  pool.resize(size);
  ledger.size = size;
  ++ledger.resizes;
}

void hold_slots(const Semaphore& pool, PoolLedger& ledger, std::int64_t wanted,
                std::chrono::nanoseconds timeout) {
  const std::uint64_t resizes = ledger.resizes;
  const std::int64_t size = ledger.size;
  const auto size_is_known = [&] { return resizes % 2 == 0 && ledger.resizes == resizes; };
  std::optional<Permit> permit;
  try {
    permit = pool.try_acquire_for(timeout, wanted);
  } catch (const Error& error) {
    EXPECT_EQ(error.errc(), Errc::invalid_argument) << error.what();
    EXPECT_TRUE(wanted > size || !size_is_known()) << error.what();
  }
  if (!permit) return;
  const std::vector<std::int64_t> slots = permit->slots();
  ASSERT_EQ(std::ssize(slots), wanted);
  EXPECT_TRUE(slots.back() < size || !size_is_known()) << "slot " << slots.back() << " of " << size;
  for (const std::int64_t slot : slots)
    EXPECT_LT(ledger.tokens.at(static_cast<std::size_t>(slot)).exchange(permit->token()), permit->token());
  ++ledger.holds;
  for (const std::int64_t slot : slots)
    EXPECT_EQ(ledger.tokens.at(static_cast<std::size_t>(slot)), permit->token()) << "two holders of " << slot;
}

void use_pool(const Semaphore& pool, PoolLedger& ledger, bool resizes, std::uint64_t seed, int calls) {
  using namespace std::chrono_literals;
  constexpr std::array<std::chrono::nanoseconds, 3> timeouts{0us, 30us, forever};
  std::mt19937_64 random(seed);
  for (int call = 0; call < calls; ++call) {
    if (resizes && random() % 4 == 0) resize_pool(pool, ledger, pool_sizes.at(random() % pool_sizes.size()));
    const std::int64_t wanted =
        random() % 8 == 0 ? pool.slots() : 1 + static_cast<std::int64_t>(random() % 3);
    hold_slots(pool, ledger, wanted, timeouts.at(random() % timeouts.size()));
  }
}

TEST_F(Storm, OfKillsStopsAndResizesSharesNoSlotAndLosesNone) {
  constexpr std::size_t crew = 4;
  const auto pool = Semaphore::create("pool", 2);
  const test::Scratch<PoolLedger> ledger;
  repeat([&] {
    resize_pool(pool, *ledger, 3);
    const auto launch = [&](std::size_t number) {
      const bool doomed = !one_in(6);
      const Timers timers = draw_timers(doomed);
      const std::uint64_t seed = random_();
      return test::Child([&] {
        use_pool(pool, *ledger, number == 0, seed, 20);
        timers.arm();
        use_pool(pool, *ledger, number == 0, seed + 1, doomed ? 20'000 : 200);
        if (doomed) test::die();
      });
    };
    const bool helpful = !one_in(100);  // Otherwise the waiters find the dead at their ticks.
    run_crew(crew, crew, launch, [&] {
      if (helpful) static_cast<void>(pool.status());
    });
    resize_pool(pool, *ledger, pool_sizes.back());
    const std::optional<Permit> all = pool.try_acquire_for(test::patience, pool_sizes.back());
    EXPECT_TRUE(all && all->slots().back() == pool_sizes.back() - 1) << "a slot is lost";
  });
  std::printf("%lu kills, %lu stops, %lu holds, %lu resizes\n", kills_, stops_, ledger->holds.load(),
              ledger->resizes / 2);
}

}  // namespace
}  // namespace convene::proof
