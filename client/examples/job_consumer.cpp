// Works through the queue of job_queue.hpp. Run one consumer at a time; a second would repeat its work.

#include "job_queue.hpp"

namespace {

void consume(const JobQueue& queue, std::uint64_t total) {
  while (true) {
    auto ring = queue.ring.lock();
    queue.not_empty.wait(ring, [&] { return ring->finished >= total || ring->finished < ring->put; });
    if (ring->finished >= total) return;
    const Job job = ring->jobs.at(ring->finished % ring->jobs.size());
    ring.unlock();

    // The job stays in the queue until it is finished, so a death here loses nothing.
    std::cout << "job " << job.number << ": " << job.input * job.input << '\n' << std::flush;

    ring.lock();
    if (ring->finished == job.number) ++ring->finished;
    ring.unlock();
    queue.not_full.signal();
  }
}

}  // namespace

int main(int argc, char** argv) { return run_on_queue({argv, static_cast<std::size_t>(argc)}, consume); }
