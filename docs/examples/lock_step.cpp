// Four ranks compute in lock step. Kill any of them: it is started again, and the result is the same.

#include "lock_step.hpp"

#include <convene/convene.hpp>
#include <iostream>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;
using lock_step::Values;

// The same code serves a first start and a replacement.
void work(const std::string& barrier, const std::string& shared, const std::string& rank) {
  const auto values = convene::Shared<Values>::open(shared);
  convene::Member me = convene::Barrier::open(barrier).join(rank);
  while (me.phase() < lock_step::steps) {
    values.lock()->compute(me.phase(), std::stoul(rank));
    me.arrive_and_wait();
  }
  me.arrive_and_drop();
}

void launch(const std::string& program) {
  const std::vector<std::string> ranks{"0", "1", "2", "3"};
  const auto step = convene::Barrier::create("", ranks, {.replace_within = 60s});
  const auto values = convene::Shared<Values>::create();
  const auto workers = convene::WaitGroup::create();
  for (const std::string& rank : ranks) {
    workers.exec({program, step.name(), values.name(), rank}, {.label = rank, .restarts = 3});
  }
  workers.wait();
  std::cout << values.lock()->result() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  argc == 4 ? work(words[1], words[2], words[3]) : launch(words[0]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
