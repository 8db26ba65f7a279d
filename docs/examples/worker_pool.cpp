// A pre-fork pool that replaces a worker that dies, and has the replacement redo its job.

#include <array>
#include <convene/convene.hpp>
#include <csignal>
#include <iostream>
#include <string>

namespace {

constexpr std::size_t workers = 4;
constexpr long jobs = 100;
constexpr int max_restarts = 10;

struct Board {
  long handed_out;
  std::array<long, workers> doing;  // Each worker's job, or 0. It outlives the worker.
  long sum;
};

long square(long job, bool replacement) {
  if (job == 13 && !replacement) static_cast<void>(std::raise(SIGKILL));  // Stands in for a crash.
  return job * job;
}

void work(const convene::Shared<Board>& shared, std::size_t me, bool replacement) {
  auto board = shared.lock();
  while (board->doing.at(me) != 0 || board->handed_out < jobs) {
    if (board->doing.at(me) == 0) board->doing.at(me) = ++board->handed_out;
    const long job = board->doing.at(me);
    board.unlock();
    const long result = square(job, replacement);
    board.lock();
    // One commit records the result and ends the job, so each job counts exactly once.
    board->sum += result;
    board->doing.at(me) = 0;
  }
}

}  // namespace

int main() try {
  const auto board = convene::Shared<Board>::create();
  const auto pool = convene::WaitGroup::create();
  const auto hire = [&](std::size_t worker, bool replacement) {
    pool.spawn([&] { work(board, worker, replacement); }, std::to_string(worker));
  };

  for (std::size_t worker = 0; worker < workers; ++worker) hire(worker, false);
  for (int restarts = 0;;) {
    try {
      pool.wait({.fail_fast = true});
      break;
    } catch (const convene::TaskFailed&) {
      for (const convene::Failure& failure : pool.clear_failures()) {
        if (++restarts > max_restarts) throw;
        std::cerr << "worker " << convene::to_string(failure) << '\n';
        hire(std::stoul(failure.label), true);
      }
    }
  }
  std::cout << "sum of squares: " << board.lock()->sum << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
