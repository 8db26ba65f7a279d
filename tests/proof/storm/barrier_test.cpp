// The first death breaks a barrier, so each round has a new one.

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <convene/barrier.hpp>
#include <convene/error.hpp>
#include <cstdio>

#include "tests/proof/storm/storm.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

constexpr std::size_t parties = 3;

struct PartyLedger {
  std::atomic<pid_t> pid;
  std::atomic<bool> doomed;
  std::atomic<std::uint64_t> arrivals;   // Counted before each,
  std::atomic<std::uint64_t> successes;  // and after its wait.
  std::atomic<bool> drops_out;
  std::atomic<bool> saw_a_break;
};
using PartyLedgers = std::array<PartyLedger, parties>;

void expect_only_the_doomed(const std::vector<Failure>& failures, const PartyLedgers& ledgers) {
  for (const Failure& failure : failures) {
    const PartyLedger& ledger = ledgers.at(std::stoul(failure.label));
    EXPECT_TRUE(failure.lost && ledger.doomed && ledger.pid == failure.pid) << to_string(failure);
  }
}

// Keeps in step for that many phases, unless the barrier breaks.
void keep_step(Member& member, PartyLedgers& ledgers, PartyLedger& own, std::uint64_t phases, bool timed,
               const Timers& timers) {
  try {
    for (std::uint64_t phase = 0; phase < phases; ++phase) {
      if (phase == 1) timers.arm();  // All have joined. One that died before that would be waited for.
      ++own.arrivals;
      if (!timed || !member.arrive_and_wait_for(std::chrono::microseconds(5))) {
        if (timed && phase + 1 == phases) break;  // It drops out after it has arrived.
        member.arrive_and_wait();
      }
      EXPECT_EQ(member.phase(), ++own.successes);
      for (const PartyLedger& other : ledgers) {
        EXPECT_TRUE(other.arrivals > phase || other.drops_out) << "a phase completed without a party";
      }
    }
  } catch (const TaskFailed& error) {
    own.saw_a_break = true;
    EXPECT_FALSE(error.failures().empty());
    expect_only_the_doomed(error.failures(), ledgers);
  }
  own.drops_out = true;
  member.arrive_and_drop();
}

// Whoever saw the break saw it in the same phase, and nobody has seen that phase complete.
void audit_phases(const Status& status, const PartyLedgers& ledgers) {
  expect_only_the_doomed(status.failures, ledgers);
  for (const PartyLedger& ledger : ledgers) {
    EXPECT_LE(ledger.successes, status.phase);
    EXPECT_TRUE(ledger.drops_out || ledger.successes + 1 >= status.phase);
    EXPECT_TRUE(!ledger.saw_a_break || ledger.successes == status.phase) << "a phase had two outcomes";
    const auto reports = std::ranges::count(status.failures, ledger.pid.load(), &Failure::pid);
    EXPECT_LE(reports, 1);
    // One that dies after the break has not caused it, and is not listed.
    EXPECT_TRUE(ledger.drops_out || !status.failures.empty()) << "a death went unreported";
  }
}

TEST_F(Storm, OfKillsAndStopsLeavesEachPhaseOneOutcome) {
  std::uint64_t phases = 0;
  std::uint64_t breaks = 0;
  repeat([&] {
    const auto barrier = Barrier::create("", parties);
    const test::Scratch<PartyLedgers> ledgers;
    const auto launch = [&](std::size_t number) {
      PartyLedger& own = ledgers->at(number);
      const Timers timers = draw_timers(own.doomed = !one_in(3));
      const std::uint64_t length = random_() % (one_in(3) ? 8 : 300);
      const bool timed = one_in(3);
      return test::Child([&] {
        own.pid = getpid();
        Member member = barrier.join(std::to_string(number));
        keep_step(member, *ledgers, own, length, timed, timers);
      });
    };
    const bool helpful = !one_in(100);  // Otherwise the waiters find the dead at their ticks.
    run_crew(parties, parties, launch, [&] {
      if (helpful) static_cast<void>(barrier.status());
    });
    Status status;
    EXPECT_TRUE(test::eventually([&] { return (status = barrier.status()).count == 0; }));
    audit_phases(status, *ledgers);
    phases += status.phase;
    breaks += status.failure_count > 0 ? 1 : 0;
  });
  std::printf("%lu kills, %lu stops, %lu phases, %lu broken barriers\n", kills_, stops_, phases, breaks);
}

}  // namespace
}  // namespace convene::proof
