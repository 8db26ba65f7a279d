#include <array>
#include <convene/convene.hpp>
#include <thread>

#include "tests/benchmarks/local/peers.hpp"
#include "tests/benchmarks/local/trial.hpp"

namespace convene::bench {
namespace {

// A value, its lock and two conditions.
struct ConveneTools {
  template <class T>
  struct Monitor {
    auto lock() const { return value.lock(); }
    template <class Guard, class Predicate>
    void wait(std::size_t condition, Guard& guard, Predicate ready) const {
      conditions[condition].wait(guard, ready);
    }
    void signal(std::size_t condition) const { conditions[condition].signal(); }

    Shared<T> value = Shared<T>::create();
    std::array<Cond, 2> conditions{Cond::create(), Cond::create()};
  };
  struct Exclusion {
    const Mutex& get() const { return mutex; }
    Mutex mutex = Mutex::create();
  };
};

template <class Tools>
struct PeerTools {
  template <class T>
  struct Monitor {
    struct Guard {
      T* operator->() const { return value; }
      typename Tools::Lock lock;
      T* value;
    };
    Guard lock() const { return {typename Tools::Lock(state->mutex), &state->value}; }
    template <class Predicate>
    void wait(std::size_t condition, Guard& guard, Predicate ready) const {
      state->conditions[condition].wait(guard.lock, ready);
    }
    void signal(std::size_t condition) const { state->conditions[condition].notify_one(); }

    struct State {
      typename Tools::Mutex mutex;
      T value;
      std::array<typename Tools::Condition, 2> conditions;
    };
    test::Scratch<State> state;
  };
  struct Exclusion {
    typename Tools::Mutex& get() const { return *mutex; }
    test::Scratch<typename Tools::Mutex> mutex;
  };
};

template <class Tools>
Cost lock_and_unlock(int processes) {
  const typename Tools::Exclusion exclusion;
  const test::Scratch<long> counter;
  return run_together(processes, [&](int, Stopwatch& watch) {
    watch.repeat([&, &mutex = exclusion.get()] {
      const std::lock_guard lock(mutex);
      ++*counter;
    });
  });
}

template <class Tools>
Cost update_64_bytes() {
  const typename Tools::template Monitor<std::array<long, 8>> monitor;
  return run_alone([&] { ++monitor.lock()->front(); });
}

// One operation is there and back.
template <class Tools>
Cost take_turns() {
  struct Turn {
    std::size_t whose;
    bool over;
  };
  const typename Tools::template Monitor<Turn> monitor;
  return run_together(2, [&](int index, Stopwatch& watch) {
    const auto me = static_cast<std::size_t>(index);
    const auto play = [&](bool last) {
      {
        auto turn = monitor.lock();
        monitor.wait(me, turn, [&] { return turn->whose == me; });
        turn->whose = 1 - me;
        last = turn->over = turn->over || last;
      }
      monitor.signal(1 - me);
      return !last;
    };
    play(false);
    if (me == 0) {
      watch.repeat([&] { play(false); });
      play(true);
    } else {
      for (watch.start(); play(false);) {
      }
    }
  });
}

// One operation is one item. Each producer ends by sending one consumer a 0.
template <class Tools>
Cost bounded_queue(int pairs) {
  struct Queue {
    std::array<int, 64> items;
    std::size_t first, size;
  };
  constexpr std::size_t has_room = 0;
  constexpr std::size_t has_items = 1;
  const typename Tools::template Monitor<Queue> monitor;
  const auto push = [&](int item) {
    {
      auto queue = monitor.lock();
      monitor.wait(has_room, queue, [&] { return queue->size < queue->items.size(); });
      queue->items[(queue->first + queue->size++) % queue->items.size()] = item;
    }
    monitor.signal(has_items);
  };
  const auto pop = [&] {
    int item = 0;
    {
      auto queue = monitor.lock();
      monitor.wait(has_items, queue, [&] { return queue->size > 0; });
      item = queue->items[queue->first++ % queue->items.size()];
      --queue->size;
    }
    monitor.signal(has_room);
    return item;
  };
  return run_together(2 * pairs, [&](int index, Stopwatch& watch) {
    if (index % 2 == 0) {
      watch.repeat([&] { push(1); });
      return push(0);
    }
    for (watch.start(); pop() != 0;) {
    }
  });
}

// The time inside one `signal`, while the woken waiter goes back to the end of the line.
Cost signal_with(int waiters) {
  const auto cond = Cond::create();
  const test::Handshake woken;
  const test::Child line([&] {
    struct NoLock {
      void lock() {}
      void unlock() const { queued.post(); }
      const test::Handshake& queued;
    } no_lock{woken};
    for (int thread = 0; thread < waiters; ++thread) {
      std::thread([&] {
        for (;;) cond.wait(no_lock);
      }).detach();
    }
    test::hang();
  });
  woken.wait(waiters);
  return median_of(500, [&] {
    const auto before = Clock::now();
    cond.signal();
    const auto took = Clock::now() - before;
    woken.wait();
    std::this_thread::sleep_for(std::chrono::microseconds(200));  // Until it sleeps, as all others do.
    return took;
  });
}

template <class Trial>
void enter_monitors(const std::string& row, Trial trial, Surroundings surroundings = Surroundings::idle) {
  enter(
      row, "convene", [=] { return trial.template operator()<ConveneTools>(); }, surroundings);
  enter(
      row, "Boost", [=] { return trial.template operator()<PeerTools<BoostTools>>(); }, surroundings);
  enter(
      row, "pthread", [=] { return trial.template operator()<PeerTools<PthreadTools>>(); }, surroundings);
}

}  // namespace

void enter_monitor_rows() {
  enter_monitors("lock + unlock", []<class Tools>() { return lock_and_unlock<Tools>(1); });
  enter("lock + unlock", "Go", in_go("lock"));
  enter_monitors("lock + unlock, Shared of 64 bytes", []<class Tools>() { return update_64_bytes<Tools>(); });
  for (const Surroundings surroundings : {Surroundings::idle, Surroundings::busy, Surroundings::one_core}) {
    const bool idle = surroundings == Surroundings::idle;
    for (const int processes : idle ? std::vector{2, 8} : std::vector{8}) {
      enter_monitors(
          "lock + unlock, " + std::to_string(processes) + " processes",
          [=]<class Tools>() { return lock_and_unlock<Tools>(processes); }, surroundings);
    }
    enter_monitors(
        "Cond turns", []<class Tools>() { return take_turns<Tools>(); }, surroundings);
    for (const int pairs : idle ? std::vector{1, 2, 4, 8} : std::vector{1, 4}) {
      enter_monitors(
          "queue, " + std::to_string(pairs) + " + " + std::to_string(pairs),
          [=]<class Tools>() { return bounded_queue<Tools>(pairs); }, surroundings);
    }
  }
  enter("Cond turns", "Go", in_go("turns"));
  for (const int waiters : {20, 2000}) {
    enter("signal, " + std::to_string(waiters) + " waiters in line", "convene",
          [=] { return signal_with(waiters); });
  }
}

}  // namespace convene::bench
