// Runs the programs of docs/examples.

#include <iterator>
#include <map>
#include <optional>
#include <random>

#include "docs/examples/lock_step.hpp"
#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

std::string example(const std::string& name) { return fs::path(CONVENE_EXAMPLES_DIR) / name; }

std::vector<std::string> whole_lines(const std::string& text) {
  std::vector<std::string> lines;
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    lines.push_back(text.substr(start, end - start));
  }
  return lines;
}

using Examples = InTempDir;

TEST_F(Examples, ThreeWatchersSeeTheCounterPassAHundred) {
  const Outcome outcome = run({example("counter")});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(whole_lines(outcome.out),
              UnorderedElementsAre("watcher 1 saw 101", "watcher 2 saw 101", "watcher 3 saw 101"));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Examples, AWriterGetsTheLockOfAKilledReaderAndKeepsReadersOut) {
  const Outcome outcome = run({example("read_write_lock")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "the writer holds 64 slots\na reader has to wait\n");
  EXPECT_THAT(outcome.err, HasSubstr("SIGKILL"));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Examples, ThePoolReplacesItsKilledWorkerAndCountsEachJobOnce) {
  const Outcome outcome = run({example("worker_pool")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "sum of squares: 338350\n");
  EXPECT_THAT(whole_lines(outcome.err), ElementsAre(HasSubstr("SIGKILL")));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Examples, TheInferenceServerSurvivesAWorkerThatDiesLoadingAndOneThatIsKilled) {
  const Outcome outcome = run({example("inference_server")});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(whole_lines(outcome.out),
              ElementsAre("all are ready", "a worker was replaced in batch 100", "served 1000 batches"));
  EXPECT_THAT(dir().files(), IsEmpty());
}

// The test is a fifth member, so that the ranks cannot finish before it has made its kills.
TEST_F(Examples, FourRanksReachTheSameResultThroughThirtyKills) {
  const Outcome undisturbed = run({example("lock_step")});
  ASSERT_EQ(undisturbed.status, 0) << undisturbed.err;

  const auto step = Barrier::create("", {"0", "1", "2", "3", "test"}, {.replace_within = 1h});
  const auto values = Shared<lock_step::Values>::create();
  const auto workers = WaitGroup::create();
  std::map<std::string, pid_t> pids;
  for (const std::string rank : {"0", "1", "2", "3"}) {
    pids[rank] = workers.exec({example("lock_step"), step.name(), values.name(), rank},
                              {.label = rank, .restarts = 30});
  }
  const auto pid_of = [&](const std::string& rank) {
    const std::vector<Holder> holders = workers.status().holders;
    const auto found = std::ranges::find(holders, rank, &Holder::label);
    return found != holders.end() ? found->pid : pids[rank];
  };
  std::mt19937 random(1);
  int kills = 0;
  // Returns once their replacements have started, so the next kill may find those starting up.
  const auto kill_ranks = [&](const std::vector<std::string>& ranks) {
    for (const std::string& rank : ranks) {
      if (random() % 2 == 0) std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
      EXPECT_EQ(pid_of(rank), pids[rank]) << "a survivor was restarted";
      must(kill(pids[rank], SIGKILL));
      ++kills;
    }
    for (const std::string& rank : ranks) {
      EXPECT_TRUE(eventually([&] { return pid_of(rank) != pids[rank]; }));
      pids[rank] = pid_of(rank);
    }
  };
  Member me = step.join("test");
  for (; me.phase() < lock_step::steps; me.arrive_and_wait()) {
    if (me.phase() % 500 != 0) continue;
    const auto rank = [&](std::uint64_t offset) { return std::to_string((me.phase() / 500 + offset) % 4); };
    kill_ranks({rank(0), rank(1)});
    kill_ranks({rank(1)});
  }
  me.arrive_and_drop();
  EXPECT_TRUE(workers.wait_for(patience));
  EXPECT_EQ(kills, 30);
  EXPECT_EQ(std::to_string(values.lock()->result()) + '\n', undisturbed.out);
}

TEST_F(Examples, TheJobQueueCarriesOnWhenConsumersAreKilled) {
  constexpr std::size_t kills = 6;
  constexpr std::int64_t each = 500;
  const auto queue = Queue::create("jobs", {.attempts = kills + 1});
  std::vector<std::string> lines;
  for (std::int64_t round = 0; round < std::int64_t{kills}; ++round) {
    for (std::int64_t job = 1; job <= each; ++job) queue.put(std::to_string(round * each + job));
    Program consumer({example("job_consumer")});
    ASSERT_TRUE(eventually([&] { return queue.status().ended > round * each; }));
    ASSERT_EQ(consumer.process().kill(), killed);
    std::ranges::move(whole_lines(consumer.out()), std::back_inserter(lines));
  }
  Program consumer({example("job_consumer")});
  const Outcome produced = run({"sh", "-c", "echo ten | \"$0\"", example("job_producer")});
  EXPECT_EQ(produced.status, 1);
  EXPECT_THAT(produced.err, HasSubstr("\"ten\" failed: it is not a number"));
  EXPECT_EQ(consumer.process().wait(), 0);
  std::ranges::move(whole_lines(consumer.out()), std::back_inserter(lines));

  EXPECT_LE(lines.size(), kills * each + kills) << "a killed consumer repeats at most one job";
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  ASSERT_EQ(lines.size(), kills * each);
  for (std::uint64_t job = 1; job <= lines.size(); ++job)
    ASSERT_EQ(lines[job - 1], "job " + std::to_string(job) + ": " + std::to_string(job * job));
}

}  // namespace
}  // namespace convene::test
