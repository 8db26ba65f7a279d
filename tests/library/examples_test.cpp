// Runs the programs of client/examples.

#include <iterator>
#include <optional>

#include "client/examples/job_queue.hpp"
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

TEST_F(Examples, ThePoolReplacesItsKilledWorkerAndCountsEachJobOnce) {
  const Outcome outcome = run({example("worker_pool")});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "sum of squares: 338350\n");
  EXPECT_THAT(whole_lines(outcome.err), ElementsAre(HasSubstr("SIGKILL")));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Examples, TheInferenceServerNamesBothDeathsAndAllStopAtTheSameStep) {
  using testing::MatchesRegex;
  const auto stops = [](const std::string& name) {
    return MatchesRegex(name + R"( stops at step 100: "rank1" \(pid [0-9]+\) was lost.*)");
  };
  const Outcome outcome = run({example("inference_server")});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(
      whole_lines(outcome.out),
      UnorderedElementsAre(MatchesRegex(R"(restarting: "rank2" .*exited with status 3 before it was ready)"),
                           "all are ready", stops("engine"), stops("rank0"), stops("rank2"), stops("rank3")));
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
