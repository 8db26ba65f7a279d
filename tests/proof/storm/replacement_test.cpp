// Workers are killed at random instructions, and others take over their places.

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <convene/convene.hpp>
#include <cstdio>

#include "tests/proof/storm/storm.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

constexpr std::size_t ranks = 3;
constexpr std::uint64_t steps = 200;

struct StepLedger {
  std::array<std::array<std::atomic<bool>, ranks>, steps> worked;
  std::array<std::atomic<std::int64_t>, steps + 1>
      replacements;  // Plus 1, as the first to enter the phase saw it.
};

void run_rank(const Barrier& barrier, std::size_t rank, StepLedger& ledger, const Timers& timers) {
  timers.arm();
  Member me = barrier.join(std::to_string(rank));
  for (std::uint64_t step = me.phase();; ++step) {
    std::int64_t seen = 0;
    ledger.replacements.at(step).compare_exchange_strong(seen, me.replacements() + 1);
    EXPECT_THAT(seen, testing::AnyOf(0, me.replacements() + 1)) << "in phase " << step;
    if (step == steps) break;
    ledger.worked.at(step).at(rank) = true;
    EXPECT_EQ(me.arrive_and_wait(), step);
    for (const auto& other : ledger.worked.at(step)) EXPECT_TRUE(other) << "a phase completed without a rank";
  }
  me.fail("it has finished, and may be started again");
}

TEST_F(Storm, OfKillsAndReplacementsSkipsNoStepAndBreaksNothing) {
  repeat([&] {
    const auto barrier = Barrier::create("", {"0", "1", "2"}, {.replace_within = forever});
    const test::Scratch<StepLedger> ledger;
    const auto launch = [&](std::size_t rank) {
      const Timers timers = draw_timers(!one_in(8));
      return test::Child([&] { run_rank(barrier, rank, *ledger, timers); });
    };
    std::array crew{launch(0), launch(1), launch(2)};
    std::array<bool, ranks> finished{};
    ASSERT_TRUE(test::eventually([&] {
      for (std::size_t rank = 0; rank < ranks; ++rank) {
        if (finished.at(rank) || !has_ended(crew.at(rank))) continue;
        finished.at(rank) = crew.at(rank).wait() != test::killed;
        if (!finished.at(rank)) crew.at(rank) = launch(rank);
      }
      return std::ranges::count(finished, false) == 0;
    }));
    const Status status = barrier.status();
    EXPECT_EQ(status.phase, steps);
    EXPECT_EQ(status.failure_count, 0);
    EXPECT_EQ(status.vacancies.size(), ranks);
  });
  std::printf("%lu kills, %lu stops\n", kills_, stops_);
}

TEST_F(Storm, OfKilledRunnersNeverRunsOnceTwiceAtATimeOrAfterASuccess) {
  struct Ledger {
    std::atomic<int> turns;
    std::atomic<bool> completed;  // The function has reached its end,
    std::atomic<bool> returned;   // and a call has returned.
  };
  repeat([&] {
    const test::Scratch<Ledger> ledger;
    const auto migrate = [&](bool fails) {
      EXPECT_FALSE(ledger->returned) << "it ran after a success";
      const int turn = ++ledger->turns;
      usleep(100);
      EXPECT_EQ(ledger->turns, turn) << "two ran at a time";
      if (fails) throw std::range_error("why");
      ledger->completed = true;
    };
    const auto call = [&](bool fails) {
      try {
        once("migrate", [&] { migrate(fails); });
      } catch (const std::range_error&) {
        return;
      }
      EXPECT_TRUE(ledger->completed) << "it returned before a success";
      ledger->returned = true;
    };
    const auto launch = [&](std::size_t) {
      const Timers timers = draw_timers(!one_in(4));
      const bool fails = !one_in(4);
      return test::Child([&] {
        timers.arm();
        call(fails);
      });
    };
    run_crew(12, 4, launch, [] { static_cast<void>(list()); });
    call(false);
    remove("migrate");
  });
}

TEST_F(Storm, OfKilledRetriesWithdrawsNoFailureWhoseWorkIsNotDone) {
  repeat([&] {
    const auto group = WaitGroup::create("", {"0", "1", "2"});
    const test::Scratch<std::array<std::atomic<bool>, ranks>> done;
    const auto attempt = [&](std::size_t rank, bool fails) {
      try {
        Task task = group.claim(std::to_string(rank));
        if (!fails) done->at(rank) = true;
        fails ? task.fail("why") : task.done();
      } catch (const Error& error) {
        EXPECT_EQ(error.errc(), Errc::nothing_to_claim) << error.what();
      }
    };
    const auto audit = [&] {
      try {
        if (group.wait_for(std::chrono::seconds(0))) {
          EXPECT_TRUE(std::ranges::all_of(*done, std::identity())) << "lost work passed for success";
        }
      } catch (const TaskFailed& error) {
        EXPECT_FALSE(error.failures().empty());
      }
    };
    const auto launch = [&](std::size_t number) {
      const Timers timers = draw_timers(true);
      return test::Child([&] {
        timers.arm();
        for (std::size_t turn = 1; turn <= 40; ++turn) {
          attempt((number + turn) % ranks, number < 8 || turn % 20 != 0);
          audit();
        }
      });
    };
    run_crew(12, 4, launch, audit);
    for (std::size_t rank = 0; rank < ranks; ++rank) attempt(rank, false);
    EXPECT_TRUE(group.wait_for(test::patience));
    EXPECT_TRUE(std::ranges::all_of(*done, std::identity()));
  });
}

}  // namespace
}  // namespace convene::proof
