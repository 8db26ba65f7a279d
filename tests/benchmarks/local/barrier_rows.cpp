// The Barrier, beside a process-shared pthread_barrier and Open MPI's.

#include <pthread.h>

#include <algorithm>
#include <array>
#include <convene/convene.hpp>
#include <limits>
#include <thread>

#include "tests/benchmarks/local/trial.hpp"
#include "tests/support/process.hpp"

namespace convene::bench {
namespace {

struct ConveneBarrier {
  explicit ConveneBarrier(int parties) : barrier(Barrier::create("", parties)) {}
  [[nodiscard]] Member join() const { return barrier.join(); }

  Barrier barrier;
};

struct ReplacingBarrier {
  explicit ReplacingBarrier(int parties)
      : barrier(Barrier::create("", parties, {.replace_within = forever})) {}
  [[nodiscard]] Member join() const { return barrier.join(); }

  Barrier barrier;
};

struct PthreadBarrier {
  struct Party {
    void arrive_and_wait() const { pthread_barrier_wait(native); }
    pthread_barrier_t* native;
  };

  explicit PthreadBarrier(int parties) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&*native, &attributes, static_cast<unsigned>(parties));
  }
  [[nodiscard]] Party join() const { return {&*native}; }

  test::Scratch<pthread_barrier_t> native;
};

// The first member keeps the time, and then tells the others which phase is the last.
template <class AnyBarrier>
Cost phases(int members) {
  constexpr std::int64_t warm_up = 3;
  const AnyBarrier barrier(members);
  const test::Scratch<std::atomic<std::int64_t>> last;
  *last = std::numeric_limits<std::int64_t>::max();
  return run_together(members, [&](int index, Stopwatch& watch) {
    auto me = barrier.join();
    std::int64_t phase = 0;
    for (; phase < warm_up; ++phase) me.arrive_and_wait();
    if (index == 0) {
      watch.repeat([&] {
        me.arrive_and_wait();
        ++phase;
      });
      *last = phase;
    } else {
      watch.start();
    }
    for (; phase <= *last; ++phase) me.arrive_and_wait();
    if constexpr (requires { me.arrive_and_drop(); }) me.arrive_and_drop();
  });
}

// Open MPI is told the truth about the cores, so that it spins or yields as it sees fit. See mpi_peer.cpp.
Cost phases_with_mpi(int members) {
  const test::Outcome run = test::run(
      {MPIEXEC_PATH, "--allow-run-as-root", "--host",
       "localhost:" + std::to_string(std::thread::hardware_concurrency()), "--map-by", "slot:OVERSUBSCRIBE",
       "--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n",
       std::to_string(members), MPI_PEER_PATH, std::to_string(trial_length.count())},
      [] { setenv("TMPDIR", std::getenv("CONVENE_DIR"), 1); }, std::chrono::minutes(2));
  if (run.status != 0) throw std::runtime_error("Open MPI failed: " + run.err);
  return {.wall = std::stod(run.out)};
}

// From the start of a replacement's `join` until the last of three sleeping survivors goes on.
Clock::duration replacement() {
  constexpr int survivors = 3;
  const ReplacingBarrier step(survivors + 1);
  const test::Scratch<std::array<Clock::time_point, survivors>> went_on;
  std::vector<test::Child> members;
  members.reserve(survivors + 1);
  for (std::size_t index = 0; index <= survivors; ++index) {
    members.emplace_back([&] {
      Member me = step.join();
      if (index == survivors) test::die();
      me.arrive_and_wait();
      went_on->at(index) = Clock::now();
    });
  }
  members.back().wait();
  if (!test::eventually([&] { return step.barrier.status().waiters == survivors; }))
    throw std::runtime_error("the survivors never waited");
  const Clock::time_point start = Clock::now();
  Member me = step.join();
  me.arrive_and_wait();
  for (test::Child& member : members) member.wait();
  return std::ranges::max(*went_on) - start;
}

void enter_phase(int members, Surroundings surroundings, bool with_mpi) {
  const std::string row = "barrier, " + std::to_string(members) + " members";
  enter(
      row, "convene", [=] { return phases<ConveneBarrier>(members); }, surroundings);
  enter(
      row, "pthread", [=] { return phases<PthreadBarrier>(members); }, surroundings);
  if (with_mpi)
    enter(
        row, "Open MPI", [=] { return phases_with_mpi(members); }, surroundings);
}

}  // namespace

void enter_barrier_rows() {
  for (const int members : {2, 3, 4, 8, 16, 64}) {
    enter_phase(members, Surroundings::idle, true);
    enter_phase(members, Surroundings::busy, members <= 8);
  }
  for (const int members : {512, 4096}) enter_phase(members, Surroundings::idle, false);
  enter_phase(512, Surroundings::busy, false);
  enter("barrier, 2 members, with replace_within", "convene", [] { return phases<ReplacingBarrier>(2); });
  enter("barrier, a replacement joins until 3 survivors go on", "convene",
        [] { return median_of(11, replacement); });
}

}  // namespace convene::bench
