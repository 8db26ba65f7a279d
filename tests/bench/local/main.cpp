// Runs convene and its peers in turn, in random order, and prints one table. Google Benchmark's flags apply:
// --benchmark_filter=REGEX picks rows, and --benchmark_repetitions=N sets the trials for each cell.

#include <benchmark/benchmark.h>
#include <sched.h>

#include <map>
#include <thread>

#include "tests/bench/local/trial.hpp"
#include "tests/bench/measure.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::bench {
namespace {

struct Samples {
  std::vector<double> wall, cpu;
};
using Row = std::map<std::string, Samples>;

std::vector<std::string> row_order;
std::map<std::string, Row> rows;

Cost run_in(Surroundings surroundings, const std::function<Cost()>& trial) {
  cpu_set_t all;
  sched_getaffinity(0, sizeof all, &all);
  std::vector<test::Child> neighbours;
  for (int core = 0; surroundings == Surroundings::busy && core < CPU_COUNT(&all); ++core) {
    neighbours.emplace_back([] { work_for(std::chrono::minutes(5)); });
  }
  if (surroundings == Surroundings::one_core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  const Cost cost = trial();
  sched_setaffinity(0, sizeof all, &all);
  return cost;
}

std::string cell(const Row& row, const std::string& contestant) {
  return row.contains(contestant) ? median_and_spread(row.at(contestant).wall) : "";
}

void print_comparison(const std::string& name, const Row& row) {
  const Samples& ours = row.at("convene");
  const Samples* fastest = nullptr;
  std::string other;  // A row has at most one peer without a column of its own.
  for (const auto& [peer, samples] : row) {
    if (peer == "convene" || peer == "Go" || peer == "bare") continue;
    if (peer != "Boost" && peer != "pthread") other = cell(row, peer) + " (" + peer + ")";
    if (fastest == nullptr || median(samples.wall) < median(fastest->wall)) fastest = &samples;
  }
  const auto ratio = [&](const std::vector<double> Samples::*times) {
    return fastest != nullptr && median(ours.*times) > 0 && median(fastest->*times) > 0
               ? figure(median(fastest->*times) / median(ours.*times))
               : "";
  };
  print_row({name, cell(row, "convene"), cell(row, "Boost"), cell(row, "pthread"), other, cell(row, "Go"),
             cell(row, "bare"), ratio(&Samples::wall),
             median(ours.cpu) > 0 ? duration_text(median(ours.cpu)) : "", ratio(&Samples::cpu)});
}

void print_tables() {
  print_heading({"Work", "convene", "Boost", "pthread", "Other", "Go", "Bare", "Ratio", "CPU", "CPU ratio"});
  for (const std::string& name : row_order) {
    if (rows[name].size() > 1 && rows[name].contains("convene")) print_comparison(name, rows[name]);
  }
  print_heading({"Call", "convene"});
  for (const std::string& name : row_order) {
    if (rows[name].size() == 1) print_row({name, cell(rows[name], "convene")});
  }
}

// The table comes at the end; until then a dot on standard error stands for each cell.
class Dots final : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    if (runs.front().run_type == Run::RT_Iteration) std::fputc('.', stderr);
  }
};

}  // namespace

void enter(const std::string& row, const std::string& contestant, std::function<Cost()> trial,
           Surroundings surroundings) {
  constexpr std::array suffixes{"", ", busy", ", one core"};
  const std::string name = row + suffixes.at(static_cast<std::size_t>(surroundings));
  if (rows.try_emplace(name).second) row_order.push_back(name);
  const auto run = [=, trial = std::move(trial)](benchmark::State& state) {
    while (state.KeepRunning()) {
      const test::TempDir directory;
      const Cost cost = run_in(surroundings, trial);
      state.SetIterationTime(cost.wall / 1e9);
      rows[name][contestant].wall.push_back(cost.wall);
      rows[name][contestant].cpu.push_back(cost.cpu);
    }
  };
  benchmark::RegisterBenchmark((name + "/" + contestant).c_str(), run)->Iterations(1)->UseManualTime();
}

}  // namespace convene::bench

int main(int argc, char** argv) {
  using namespace convene::bench;
  std::string repetitions = "--benchmark_repetitions=5";
  std::string interleaving = "--benchmark_enable_random_interleaving=true";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, {repetitions.data(), interleaving.data()});
  auto count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;
  enter_group_rows();
  enter_monitor_rows();
  enter_barrier_rows();
  enter_limit_rows();
  enter_poller_rows();
  enter_call_rows();
  enter_c_rows();
#ifdef CONVENE_PATH
  enter_program_rows();
#endif
  Dots dots;
  if (benchmark::RunSpecifiedBenchmarks(&dots) == 0) return 2;
  print_tables();
}
