// Fills the queue of job_queue.hpp, from wherever the last producer stopped.

#include "job_queue.hpp"

namespace {

void produce(const JobQueue& queue, std::uint64_t total) {
  while (true) {
    auto ring = queue.ring.lock();
    queue.not_full.wait(ring,
                        [&] { return ring->put >= total || ring->put - ring->finished < ring->jobs.size(); });
    if (ring->put >= total) return;
    // A death between these two lines undoes both.
    const std::uint64_t number = ring->put++;
    ring->jobs.at(number % ring->jobs.size()) = {.number = number, .input = number + 1};
    ring.unlock();
    queue.not_empty.signal();
  }
}

}  // namespace

int main(int argc, char** argv) { return run_on_queue({argv, static_cast<std::size_t>(argc)}, produce); }
