#include "tests/remote/lockstep.hpp"

#include <gtest/gtest.h>

#include <convene/remote.hpp>
#include <random>
#include <thread>

#include "tests/support/deployment.hpp"

namespace convene::test {
namespace {

using RemoteRanks = testing::TestWithParam<Route>;
INSTANTIATE_TEST_SUITE_P(, RemoteRanks, testing::ValuesIn(remote_routes), route_name);

// Each round kills two ranks, so that one dies while the other is being replaced, and then kills one of the
// replacements during its start.
TEST_P(RemoteRanks, ReachTheResultOfARunWithoutKills) {
  constexpr int rounds = 4;
  const Deployment deployment(GetParam());
  const TempDir storage;
  Lockstep& job = Lockstep::in_file(storage / "job");
  const auto step = remote::Barrier::create("step", {"0", "1", "2", "3"},
                                            {.address = deployment.address(), .replace_within = forever});
  std::array<std::optional<Program>, Lockstep::ranks> ranks;
  const auto start = [&](std::size_t rank) {
    EXPECT_TRUE(!ranks[rank] || ranks[rank]->process().kill() == killed) << ranks[rank]->err();
    ranks[rank].emplace(std::vector<std::string>{LOCKSTEP_RANK_PATH, deployment.address(), storage / "job",
                                                 std::to_string(rank)});
  };
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) start(rank);

  std::mt19937 random(22);
  for (int round = 0; round <= rounds; ++round) {
    const std::uint64_t goal = static_cast<std::uint64_t>(step.status().phase) + 2 + random() % 40;
    ASSERT_TRUE(eventually([&] { return job.completed >= goal; })) << timeout_error(step.status()).what();
    if (round == rounds) break;
    const std::size_t first = random() % ranks.size();
    for (const std::size_t victim : {first, (first + 1 + random() % 3) % ranks.size(), first}) {
      start(victim);
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 40));
    }
  }
  job.enough = true;

  for (std::optional<Program>& rank : ranks) {
    EXPECT_EQ(rank->process().wait(), 0) << rank->err();
    EXPECT_EQ(rank->out(), ranks[0]->out());
    EXPECT_GE(std::stoi(rank->out()), 2 * rounds);
  }
  Lockstep::Values expected{};
  for (std::uint64_t number = 0; number < job.steps; ++number) {
    const Lockstep::Values last = expected;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank)
      expected[rank] = Lockstep::next(last, rank, number);
  }
  EXPECT_EQ(job.values[job.steps % 2], expected);
  EXPECT_EQ(step.status().failure_count, 0);
}

}  // namespace
}  // namespace convene::test
