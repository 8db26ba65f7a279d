// The Semaphore, beside a System V semaphore with SEM_UNDO, which also gives back the slots of the dead.

#include <convene/convene.hpp>
#include <thread>

#include "tests/benchmarks/local/peers.hpp"
#include "tests/benchmarks/local/trial.hpp"

namespace convene::bench {
namespace {

using namespace std::chrono_literals;

struct ConveneSlots {
  explicit ConveneSlots(int slots) : semaphore(Semaphore::create("", slots)) {}
  void hold_for(std::chrono::nanoseconds work) const {
    const Permit permit = semaphore.acquire();
    if (work > 0ns) work_for(work);
  }

  Semaphore semaphore;
};

struct SystemVSlots {
  explicit SystemVSlots(int slots) { semaphore.add(slots); }
  void hold_for(std::chrono::nanoseconds work) {
    semaphore.add(-1, SEM_UNDO);
    if (work > 0ns) work_for(work);
    semaphore.add(1, SEM_UNDO);
  }

  SystemVGroup semaphore;
};

template <class Slots>
Cost acquire_and_release(int processes, int slots, std::chrono::nanoseconds work) {
  Slots semaphore(slots);
  return run_together(processes, [&](int, Stopwatch& watch) {
    semaphore.hold_for(work);
    watch.repeat([&] { semaphore.hold_for(work); });
  });
}

void enter_contest(int processes, int slots, std::chrono::microseconds work, Surroundings surroundings) {
  std::string row = "acquire + release";
  if (processes > 1)
    row += ", " + std::to_string(processes) + " processes on " + std::to_string(slots) +
           (slots == 1 ? " slot" : " slots");
  if (work > 0us) row += " for " + std::to_string(work.count()) + " µs";
  enter(
      row, "convene", [=] { return acquire_and_release<ConveneSlots>(processes, slots, work); },
      surroundings);
  enter(
      row, "System V", [=] { return acquire_and_release<SystemVSlots>(processes, slots, work); },
      surroundings);
}

// The time of one release, or from there until the longest waiter holds the permit. Each holder keeps the
// permit until it is told to go on, and waits again only when the next has it.
Cost hand_over(int waiters, bool until_held) {
  const auto semaphore = Semaphore::create("", 1);
  const test::Handshake holding, go_on, released, rejoin;
  const test::Scratch<Clock::time_point> releasing_at, released_at, acquired_at;
  const test::Child crowd([&] {
    for (int thread = 0; thread <= waiters; ++thread) {
      std::thread([&] {
        for (;;) {
          Permit permit = semaphore.acquire();
          *acquired_at = Clock::now();
          holding.post();
          go_on.wait();
          *releasing_at = Clock::now();
          permit.release();
          *released_at = Clock::now();
          released.post();
          rejoin.wait();
        }
      }).detach();
    }
    test::hang();
  });
  holding.wait();
  if (!test::eventually([&] { return semaphore.status().waiters == waiters; }))
    throw std::runtime_error("the waiters never blocked");
  return median_of(201, [&] {
    go_on.post();
    holding.wait();
    released.wait();
    rejoin.post();
    std::this_thread::sleep_for(200us);  // It is asleep by then.
    return (until_held ? *acquired_at : *released_at) - *releasing_at;
  });
}

}  // namespace

void enter_limit_rows() {
  enter_contest(1, 2, 0us, Surroundings::idle);
  for (const Surroundings surroundings : {Surroundings::idle, Surroundings::busy}) {
    enter_contest(8, 2, 0us, surroundings);
    enter_contest(8, 2, 10us, surroundings);
    enter_contest(8, 1, 0us, surroundings);
  }
  for (const int waiters : {20, 2000}) {
    const std::string crowd = ", " + std::to_string(waiters) + " waiters";
    enter("release" + crowd, "convene", [=] { return hand_over(waiters, false); });
    enter("release to the next holder" + crowd, "convene", [=] { return hand_over(waiters, true); });
  }
  for (const int slots : {2, 64}) {
    const std::string row = "acquire + release of " + std::to_string(slots) + " slots together";
    enter(row, "convene", [=] {
      const auto semaphore = Semaphore::create("", slots);
      return run_alone([&] { semaphore.acquire(slots).release(); });
    });
    enter(row, "System V", [=] {
      SystemVSlots peer(slots);
      return run_alone([&] {
        peer.semaphore.add(-slots, SEM_UNDO);
        peer.semaphore.add(slots, SEM_UNDO);
      });
    });
  }
  enter("start + done under a limit", "convene", [] {
    const auto group = WaitGroup::create("", 0, {.limit = 4});
    return run_alone([&] { group.start().done(); });
  });
}

}  // namespace convene::bench
