// The Poller, in a loop on epoll.

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <convene/convene.hpp>
#include <ctime>
#include <thread>

#include "tests/benchmarks/local/trial.hpp"
#include "tests/support/process.hpp"

namespace convene::bench {
namespace {

using namespace std::chrono_literals;

class Loop {
 public:
  explicit Loop(int descriptor) {
    epoll_event event{.events = EPOLLIN, .data = {}};
    epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event);
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() { close(epoll_); }

  void sleep() const {
    epoll_event event{};
    if (epoll_wait(epoll_, &event, 1, 10'000) == 0) throw std::runtime_error("the loop was never woken");
  }

 private:
  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
};

// From just before another process calls `ring` until `await`, which is fast asleep by then, returns the
// time.
Cost wake_up(const std::function<void()>& ring,
             const std::function<Clock::time_point(const test::Handshake&)>& await) {
  const test::Handshake waiting;
  const test::Scratch<Clock::time_point> rung_at;
  const test::Child ringer([&] {
    for (;;) {
      waiting.wait();
      std::this_thread::sleep_for(300us);
      *rung_at = Clock::now();
      ring();
    }
  });
  return median_of(201, [&] {
    const Clock::time_point woken_at = await(waiting);
    return woken_at - *rung_at;
  });
}

// Runs the loop until a wait on the group is over, and returns when its callback ran.
Clock::time_point await_group(Poller& poller, const Loop& loop, const WaitGroup& group,
                              const test::Handshake& waiting) {
  Clock::time_point called_at{};
  const Pending pending = poller.wait(group, [&](const std::exception_ptr&) { called_at = Clock::now(); });
  for (waiting.post(); called_at == Clock::time_point{}; poller.dispatch()) loop.sleep();
  return called_at;
}

Cost done_to_callback() {
  const auto group = WaitGroup::create();
  Poller poller;
  const Loop loop(poller.fd());
  return wake_up([&] { group.done(); },
                 [&](const test::Handshake& waiting) {
                   group.add(1);
                   return await_group(poller, loop, group, waiting);
                 });
}

Cost write_to_read() {
  const int flag = eventfd(0, EFD_CLOEXEC);
  const Loop loop(flag);
  const Cost cost = wake_up([&] { eventfd_write(flag, 1); },
                            [&](const test::Handshake& waiting) {
                              waiting.post();
                              loop.sleep();
                              eventfd_t count = 0;
                              eventfd_read(flag, &count);
                              return Clock::now();
                            });
  close(flag);
  return cost;
}

Cost death_to_callback() {
  const auto group = WaitGroup::create();
  Poller poller;
  const Loop loop(poller.fd());
  return median_of(31, [&] {
    const test::Handshake holding, waiting;
    const test::Scratch<Clock::time_point> killed_at;
    const test::Child worker([&] {
      const Task task = group.start();
      holding.post();
      waiting.wait();
      std::this_thread::sleep_for(3ms);
      *killed_at = Clock::now();
      test::die();
    });
    holding.wait();
    const Clock::time_point called_at = await_group(poller, loop, group, waiting);
    if (group.clear_failures().size() != 1) throw std::logic_error("the kill passed for success");
    return called_at - *killed_at;
  });
}

// A poller with that many waits, spread evenly over that many Conds.
struct Crowd {
  Crowd(std::size_t waits, std::size_t objects) {
    for (std::size_t made = 0; made < objects; ++made) conds.push_back(Cond::create());
    pending.resize(waits);
    for (std::size_t index = 0; index < waits; ++index) begin(index);
  }
  void begin(std::size_t index) {
    pending[index] =
        poller.wait(conds[index % conds.size()], [this, index](const std::exception_ptr&) { begin(index); });
  }

  Poller poller;
  std::vector<Cond> conds;
  std::vector<Pending> pending;
};

Cost signal_and_dispatch(std::size_t waits, std::size_t objects) {
  return run_together(1, [&](int, Stopwatch& watch) {
    Crowd crowd(waits, objects);
    std::size_t turn = 0;
    watch.repeat([&] {
      crowd.conds[turn++ % objects].signal();
      if (crowd.poller.dispatch() != 1) throw std::logic_error("the signal was not delivered");
    });
  });
}

// The processor time of one idle second.
Cost idle_second(std::size_t waits, std::size_t objects) {
  Crowd crowd(waits, objects);
  const Loop loop(crowd.poller.fd());
  const std::clock_t before = std::clock();
  for (const auto end = Clock::now() + 1s; Clock::now() < end; crowd.poller.dispatch()) loop.sleep();
  return {.wall = static_cast<double>(std::clock() - before) * 1e9 / CLOCKS_PER_SEC};
}

}  // namespace

void enter_poller_rows() {
  enter("done to a Poller's callback", "convene", done_to_callback);
  enter("done to a Poller's callback", "eventfd", write_to_read);
  enter("SIGKILL to a Poller's callback, no daemon", "convene", death_to_callback);
  for (const auto& size : {std::pair<std::size_t, std::size_t>{10, 1}, {10'000, 1}, {10'000, 10'000}}) {
    const std::string crowd = ", " + std::to_string(size.first) + " waits on " + std::to_string(size.second) +
                              (size.second == 1 ? " object" : " objects");
    enter("signal + dispatch + wait again" + crowd, "convene",
          [=] { return signal_and_dispatch(size.first, size.second); });
    if (size.first > 10)
      enter("processor time of an idle second" + crowd, "convene",
            [=] { return idle_second(size.first, size.second); });
  }
}

}  // namespace convene::bench
