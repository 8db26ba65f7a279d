// One rank of lockstep.hpp: the same code for a first start and for a replacement.
//
//   lockstep_rank ADDRESS FILE RANK

#include <convene/remote.hpp>
#include <iostream>

#include "tests/remote/lockstep.hpp"

int main(int argc, char** argv) try {
  using convene::test::Lockstep;
  const std::vector<std::string> words(argv + 1, argv + argc);
  Lockstep& job = Lockstep::in_file(words.at(1));
  const std::size_t rank = std::stoul(words.at(2));
  const convene::remote::Options head{.address = words.at(0), .ttl = std::chrono::seconds(2)};
  convene::remote::Member me = convene::remote::Barrier::open("step", head).join(words.at(2));
  for (std::uint64_t step = me.phase(); job.steps == 0 || step < job.steps; ++step) {
    job.values[(step + 1) % 2][rank] = Lockstep::next(job.values[step % 2], rank, step);
    if (rank == 0 && job.enough) job.steps = step + 1;
    job.completed = me.arrive_and_wait() + 1;
  }
  std::cout << me.replacements();
  me.arrive_and_drop();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
