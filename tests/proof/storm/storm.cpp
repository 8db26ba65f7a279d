#include "tests/proof/storm/storm.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>
#include <list>
#include <thread>

#include "tests/support/sync.hpp"

namespace convene::proof {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

void signal_self_after(int signal, std::uint64_t nanoseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  timer_t timer{};
  const itimerspec when{.it_interval = {}, .it_value = {0, static_cast<long>(nanoseconds)}};
  ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  ASSERT_EQ(timer_settime(timer, 0, &when, nullptr), 0);
}

}  // namespace

void Timers::arm() const {
  if (stop != 0) signal_self_after(SIGSTOP, stop);
  if (kill != 0) signal_self_after(SIGKILL, kill);
}

Storm::Storm() : random_(setting("CONVENE_STORM_SEED", 1)) {}

void Storm::repeat(const std::function<void()>& round) const {
  const std::uint64_t wanted = setting("CONVENE_STORM_KILLS", 1000);
  while (kills_ < wanted && !HasFailure() && test::child_failures() == 0) round();
}

Timers Storm::draw_timers(bool doomed) {
  const std::uint64_t longest = one_in(8) ? 1'500'000 : 300'000;
  return {.stop = one_in(3) ? random_() % 150'000 + 1 : 0, .kill = doomed ? random_() % longest + 1 : 0};
}

void Storm::run_crew(std::size_t total, std::size_t at_once,
                     const std::function<test::Child(std::size_t)>& launch,
                     const std::function<void()>& after_an_end) {
  const auto deadline = std::chrono::steady_clock::now() + test::patience;
  std::list<test::Child> crew;
  for (std::size_t launched = 0; launched < total || !crew.empty();) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "a worker hangs";
    while (launched < total && crew.size() < at_once) crew.push_back(launch(launched++));
    if (crew.remove_if([&](test::Child& worker) { return has_ended(worker); }) > 0) after_an_end();
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

bool Storm::has_ended(test::Child& worker) {
  siginfo_t stop{};
  if (one_in(4) && waitid(P_PID, static_cast<id_t>(worker.pid()), &stop, WSTOPPED | WNOHANG) == 0 &&
      stop.si_pid != 0) {
    ++stops_;
    worker.resume();
  }
  if (worker.running()) return false;
  EXPECT_THAT(worker.wait(), testing::AnyOf(0, test::killed));
  if (worker.wait() == test::killed) ++kills_;
  return true;
}

}  // namespace convene::proof
