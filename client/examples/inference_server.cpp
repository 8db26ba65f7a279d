// An engine starts four workers, waits until each has loaded its part of a model, and then runs them in lock
// step. One worker dies while it loads, and another in the middle of the run. Neither hangs anybody.

#include <sys/wait.h>

#include <convene/convene.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace {

constexpr int steps = 1000;

void load_model(const std::string& rank, bool first_try) {
  if (rank == "rank2" && first_try) std::_Exit(3);  // Stands in for a failed import.
}

void compute(const std::string& rank, int step) {
  if (rank == "rank1" && step == 100)
    static_cast<void>(std::raise(SIGKILL));  // Stands in for the OOM killer.
}

// False if somebody has died. All survivors then stop at the same step.
bool run_steps(convene::Member& me, const std::string& name) {
  for (int step = 0; step < steps; ++step) {
    compute(name, step);
    try {
      me.arrive_and_wait();
    } catch (const convene::TaskFailed& error) {
      std::cout << name + " stops at step " + std::to_string(step) + ": " +
                       to_string(error.failures().front()) + '\n'
                << std::flush;
      return false;
    }
  }
  return true;
}

int worker(const std::string& barrier, const std::string& rank, bool first_try) {
  load_model(rank, first_try);
  // Joins before it says that it is ready, so that at any moment either the group or the barrier reports its
  // death.
  convene::Member me = convene::Barrier::open(barrier).join(rank);
  convene::notify_ready();
  return run_steps(me, rank) ? 0 : 1;
}

int engine(const std::string& program) {
  const auto boot = convene::WaitGroup::create("", {"rank0", "rank1", "rank2", "rank3"});
  const auto barrier = convene::Barrier::create("", {"engine", "rank0", "rank1", "rank2", "rank3"});
  convene::Member me = barrier.join("engine");  // If the engine dies, the workers hear of it too.

  std::vector<pid_t> workers;
  const auto launch = [&](const std::string& rank, const std::string& attempt) {
    workers.push_back(
        boot.exec({program, barrier.name(), rank, attempt}, {.label = rank, .until_ready = true}));
  };
  for (const std::string& rank : boot.status().missing) launch(rank, "first");
  try {
    boot.wait();
  } catch (const convene::TaskFailed&) {
    for (const convene::Failure& failure : boot.clear_failures()) {
      std::cout << "restarting: " << to_string(failure) << '\n' << std::flush;
      launch(failure.label, "second");
    }
    boot.wait();
  }
  std::cout << "all are ready\n" << std::flush;

  const bool finished = run_steps(me, "engine");
  for (const pid_t pid : workers) waitpid(pid, nullptr, 0);
  return finished ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  return argc == 4 ? worker(words[1], words[2], words[3] == "first") : engine(words[0]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
