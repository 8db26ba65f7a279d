#include <array>
#include <convene/convene.hpp>
#include <thread>

#include "tests/benchmarks/local/peers.hpp"
#include "tests/benchmarks/local/trial.hpp"

namespace convene::bench {
namespace {

using namespace std::chrono_literals;

struct ConveneGroup {
  void add(int delta) const { group.add(delta); }
  void done() const { group.done(); }
  void wait() const { group.wait(); }
  void start_and_done() const { group.start().done(); }
  void claim_and_done() const { group.claim().done(); }

  WaitGroup group = WaitGroup::create();
};

/// The limit: one atomic counter, and waiters that only spin.
struct BareGroup {
  void add(int delta) const { *count += delta; }
  void done() const { add(-1); }
  void claim_and_done() const { done(); }
  void wait() const {
    while (*count != 0) {
    }
  }

  test::Scratch<std::atomic<int>> count;
};

template <class Group>
Cost add_and_done() {
  Group group;
  return run_alone([&] {
    group.add(1);
    group.done();
  });
}

template <class Group>
Cost start_and_done(int processes, bool threaded) {
  Group group;
  return run_together(processes, [&](int, Stopwatch& watch) {
    // Once a process has had a second thread, reference counts become atomic.
    if (threaded) std::thread([] {}).join();
    group.start_and_done();
    watch.repeat([&] { group.start_and_done(); });
  });
}

// An added unit keeps the waiter blocked throughout.
template <class Group>
Cost start_and_done_with_a_waiter() {
  Group group;
  group.add(1);
  const test::Child waiter([&] { group.wait(); });
  const Cost cost = run_alone([&] { group.start_and_done(); });
  group.done();
  return cost;
}

// The leader opens a gate and waits for all workers. Two gates take turns, so that one is always shut.
template <class Group>
Cost rounds(int workers, std::chrono::nanoseconds work, bool owned = false) {
  std::array<Group, 2> gates;
  Group finished;
  const test::Scratch<std::atomic<bool>> over;
  constexpr std::size_t warm_up = 3;
  gates[0].add(1);
  return run_together(workers + 1, [&](int index, Stopwatch& watch) {
    std::size_t round = 0;
    const auto lead = [&] {
      finished.add(workers);
      gates[(round + 1) % 2].add(1);
      gates[round++ % 2].done();
      finished.wait();
    };
    if (index == 0) {
      for (std::size_t warming = 0; warming < warm_up; ++warming) lead();
      watch.repeat(lead);
      *over = true;
      return gates[round % 2].done();
    }
    for (gates[0].wait(); !*over; gates[++round % 2].wait()) {
      if (round == warm_up - 1) watch.start();
      if (work > 0ns) work_for(work);
      owned ? finished.claim_and_done() : finished.done();
    }
  });
}

// Enters `trial(group type)` for convene and each peer.
template <class Trial>
void enter_groups(const std::string& row, Trial trial, Surroundings surroundings = Surroundings::idle) {
  enter(
      row, "convene", [=] { return trial.template operator()<ConveneGroup>(); }, surroundings);
  enter(
      row, "Boost", [=] { return trial.template operator()<LockedGroup<BoostTools>>(); }, surroundings);
  enter(
      row, "pthread", [=] { return trial.template operator()<LockedGroup<PthreadTools>>(); }, surroundings);
  enter(
      row, "System V", [=] { return trial.template operator()<SystemVGroup>(); }, surroundings);
}

std::string enter_rounds(int workers, std::chrono::microseconds work, Surroundings surroundings) {
  std::string row = "round, " + std::to_string(workers) + (workers == 1 ? " worker" : " workers");
  if (work > 0us) row += " of " + std::to_string(work.count()) + " µs";
  enter_groups(
      row, [=]<class Group>() { return rounds<Group>(workers, work); }, surroundings);
  return row;
}

}  // namespace

void enter_group_rows() {
  enter_groups("add + done", []<class Group>() { return add_and_done<Group>(); });
  enter("add + done", "Go", in_go("add"));
  enter("add + done", "bare", add_and_done<BareGroup>);
  enter_groups("start + done", []<class Group>() { return start_and_done<Group>(1, false); });
  enter_groups("start + done, with a waiter",
               []<class Group>() { return start_and_done_with_a_waiter<Group>(); });
  enter_groups("start + done, threaded program",
               []<class Group>() { return start_and_done<Group>(1, true); });
  enter_groups("start + done, 2 processes", []<class Group>() { return start_and_done<Group>(2, false); });
  enter("start + done, 2 processes", "Go", in_go("add", 2));

  for (const int workers : {1, 2, 3, 8, 16, 64, 90, 200, 512}) {
    const std::string row = enter_rounds(workers, 0us, Surroundings::idle);
    enter(row, "Go", in_go("round", workers));
    if (workers == 1) enter(row, "bare", [] { return rounds<BareGroup>(1, 0ns); });
  }
  for (const int workers : {1, 8}) {
    enter_groups(
        "round of claimed tasks, " + std::to_string(workers) + (workers == 1 ? " worker" : " workers"),
        [=]<class Group>() { return rounds<Group>(workers, 0ns, true); });
  }
  for (const int workers : {1, 5}) {
    for (const auto work : {1us, 30us, 1000us}) enter_rounds(workers, work, Surroundings::idle);
  }
  for (const Surroundings surroundings : {Surroundings::busy, Surroundings::one_core}) {
    for (const int workers : {1, 3, 11, 90, 512}) enter_rounds(workers, 0us, surroundings);
    enter_rounds(5, 30us, surroundings);
  }
}

}  // namespace convene::bench
