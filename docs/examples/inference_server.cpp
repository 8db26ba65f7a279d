// An engine starts four workers, waits until each has loaded its part of a model, and then runs them in lock
// step. One worker dies while it loads, and another in the middle of the run. Each is replaced, and the
// others go on.

#include <convene/convene.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t batches = 1000;

void load_model(const std::string& rank, bool first_try) {
  if (rank == "rank2" && first_try) std::_Exit(3);  // Stands in for a failed import.
}

void compute(const std::string& rank, std::uint64_t batch, bool first_try) {
  if (rank == "rank1" && batch == 100 && first_try)
    static_cast<void>(std::raise(SIGKILL));  // Stands in for the OOM killer.
}

// The same code serves a first start and a replacement.
void worker(const std::string& barrier, const std::string& rank) {
  const bool first_try = std::string(std::getenv("CONVENE_ATTEMPT")) == "1";
  load_model(rank, first_try);
  convene::Member me = convene::Barrier::open(barrier).join(rank);
  convene::notify_ready();
  while (me.phase() < batches) {
    compute(rank, me.phase(), first_try);
    me.arrive_and_wait();
  }
  me.arrive_and_drop();
}

void engine(const std::string& program) {
  const auto boot = convene::WaitGroup::create();
  const auto workers = convene::WaitGroup::create();
  const auto step =
      convene::Barrier::create("", {"engine", "rank0", "rank1", "rank2", "rank3"}, {.replace_within = 60s});
  convene::Member me = step.join("engine");
  for (const std::string rank : {"rank0", "rank1", "rank2", "rank3"}) {
    boot.exec({program, step.name(), rank},
              {.label = rank, .until_ready = true, .restarts = 3, .then = workers.name()});
  }
  boot.wait();
  std::cout << "all are ready\n";

  for (std::int64_t replaced = 0; me.phase() < batches; replaced = me.replacements()) {
    const std::uint64_t batch = me.arrive_and_wait();
    // Every member sees the change after the same batch, so this is where they would connect to each other
    // again.
    if (me.replacements() != replaced) std::cout << "a worker was replaced in batch " << batch << '\n';
  }
  me.arrive_and_drop();
  workers.wait();
  std::cout << "served " << batches << " batches\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  argc == 3 ? worker(words[1], words[2]) : engine(words[0]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
