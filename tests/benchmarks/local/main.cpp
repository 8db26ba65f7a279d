// Runs convene and its peers in turn, in random order, and prints one table. Google Benchmark's flags apply:
// --benchmark_filter=REGEX picks rows, and --benchmark_repetitions=N sets the trials for each cell.

#include <benchmark/benchmark.h>
#include <sched.h>

#include <map>
#include <thread>

#include "tests/benchmarks/local/trial.hpp"
#include "tests/benchmarks/measure.hpp"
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
  // The scheduler takes some tenths of a second to settle who shares a core with a busy loop.
  trial_length = std::chrono::milliseconds(surroundings == Surroundings::busy ? 400 : 100);
  const Cost cost = trial();
  sched_setaffinity(0, sizeof all, &all);
  return cost;
}

bool is_for_scale(const std::string& tool) { return tool == "Go" || tool == "bare"; }

void print_comparison(const std::string& name, const Row& row) {
  // Busy trials fall into clusters, by where the scheduler has put them, and a median would jump between
  // those.
  const auto typical = name.ends_with(", busy") ? geometric_mean : median;
  const auto cell = [&](const Samples& of) { return with_spread(typical(of.wall), of.wall); };
  const Samples& ours = row.at("convene");
  const Row::value_type* fastest = nullptr;
  for (const auto& peer : row) {
    if (peer.first == "convene" || is_for_scale(peer.first)) continue;
    if (fastest == nullptr || typical(peer.second.wall) < typical(fastest->second.wall)) fastest = &peer;
  }
  std::string others;
  for (const auto& tool : row) {
    if (tool.first == "convene" || &tool == fastest) continue;
    others += (others.empty() ? "" : ", ") + tool.first + ' ' + duration_text(typical(tool.second.wall));
  }
  const auto ratio = [&](const std::vector<double> Samples::*times) {
    return fastest != nullptr && median(ours.*times) > 0 && median(fastest->second.*times) > 0
               ? figure(typical(fastest->second.*times) / typical(ours.*times))
               : "";
  };
  print_row({name, cell(ours), fastest != nullptr ? fastest->first + ' ' + cell(fastest->second) : "",
             ratio(&Samples::wall), ratio(&Samples::cpu), others});
}

void print_tables() {
  print_heading({"Work", "convene", "Fastest peer", "Ratio", "CPU ratio", "Others"});
  for (const std::string& name : row_order) {
    if (rows[name].size() > 1 && rows[name].contains("convene")) print_comparison(name, rows[name]);
  }
  print_heading({"Call", "convene"});
  for (const std::string& name : row_order) {
    if (rows[name].size() == 1 && rows[name].contains("convene"))
      print_row({name, median_and_spread(rows[name].at("convene").wall)});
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
  enter_queue_rows();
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
