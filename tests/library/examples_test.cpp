// Runs the programs of client/examples.

#include <iterator>
#include <map>
#include <optional>
#include <random>

#include "client/examples/job_queue.hpp"
#include "client/examples/lock_step.hpp"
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

TEST_F(Examples, TheJobQueueCarriesOnWhenEitherSideIsKilled) {
  EXPECT_EQ(run({example("job_producer"), "ten"}).status, 2);
  const JobQueue queue;
  const auto finished = [&] { return queue.ring.lock()->finished; };
  std::optional<Program> producer;
  std::optional<Program> consumer;
  std::vector<std::string> lines;
  const auto collect = [&] { std::ranges::move(whole_lines(consumer->out()), std::back_inserter(lines)); };

  const std::string endless = "1000000000";
  producer.emplace(std::vector{example("job_producer"), endless});
  ASSERT_TRUE(eventually([&] { return queue.not_full.waiters() == 1; }));
  EXPECT_EQ(queue.ring.lock()->put, 8U);
  consumer.emplace(std::vector{example("job_consumer"), endless});
  constexpr std::size_t kills = 6;
  for (std::size_t kill = 0; kill < kills; ++kill) {
    const std::uint64_t before = finished();
    ASSERT_TRUE(eventually([&] { return finished() > before + 20; }));
    std::optional<Program>& victim = kill % 2 == 0 ? producer : consumer;
    ASSERT_EQ(victim->process().kill(), killed);
    if (kill % 2 != 0) collect();
    victim.emplace(std::vector{example(kill % 2 == 0 ? "job_producer" : "job_consumer"), endless});
  }
  producer.reset();
  consumer->process().kill();
  collect();

  const std::uint64_t total = queue.ring.lock()->put + 100;
  consumer.emplace(std::vector{example("job_consumer"), std::to_string(total)});
  EXPECT_EQ(run({example("job_producer"), std::to_string(total)}).status, 0);
  EXPECT_EQ(consumer->process().wait(), 0);
  collect();

  EXPECT_LE(lines.size(), total + kills / 2 + 1) << "a killed consumer repeats at most one job";
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  ASSERT_EQ(lines.size(), total);
  for (std::uint64_t job = 0; job < total; ++job) {
    ASSERT_EQ(lines[job], "job " + std::to_string(job) + ": " + std::to_string((job + 1) * (job + 1)));
  }
}

}  // namespace
}  // namespace convene::test
