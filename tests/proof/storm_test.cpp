// Real processes make random calls at full speed while timers kill and stop them. After each round the
// objects must agree with the workers' ledgers. $CONVENE_STORM_KILLS and $CONVENE_STORM_SEED change the run.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <ctime>
#include <list>
#include <optional>
#include <span>
#include <thread>

#include "shm/objects/lifetime.hpp"
#include "tests/proof/storm_worker.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"
#ifdef CONVENE_HAS_DAEMON
#include "tests/support/daemon.hpp"
#endif

namespace convene::proof {
namespace {

using namespace std::chrono_literals;
using test::Child;

constexpr std::size_t at_once = 4;
constexpr int most_calls = 20'000;  // Keeps an Account's numbers in range.

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

// A timer's signal lands on whatever instruction the process has reached.
void signal_self_after(int signal, std::uint64_t nanoseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = signal;
  timer_t timer{};
  const itimerspec when{.it_interval = {}, .it_value = {0, static_cast<long>(nanoseconds) + 1}};
  ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
  ASSERT_EQ(timer_settime(timer, 0, &when, nullptr), 0);
}

class Storm : public testing::Test {
 protected:
  /// `upheaval` runs in the middle of each round.
  void rage(const std::function<void()>& upheaval) {
    const std::uint64_t wanted = setting("CONVENE_STORM_KILLS", 1000);
    while (kills_ < wanted && !HasFailure() && test::child_failures() == 0) play_round(upheaval);
    std::printf("%lu kills (%lu inside a change), %lu stops, %lu calls, %lu lost tasks, %lu repairs\n",
                kills_, kills_inside_, stops_, calls_, lost_, repairs_);
  }

  bool one_in(unsigned odds) { return random_() % odds == 0; }

  test::TempDir directory_;
  bool tended_ = false;  // Whether a daemon runs.

 private:
  void play_round(const std::function<void()>& upheaval) {
    const test::Scratch<Books> books;
    *objects_.stock.lock() = {};
    Child consumer([&] { Worker(objects_, *books, crew_size, 0).consume(); });
    // In every other round a waiter is blocked throughout. In the others, the count can reach zero.
    const bool watched = one_in(2);
    Task ours = watched ? objects_.group.start("ours") : Task();
    const test::Scratch<std::size_t> reported;
    std::optional<Child> waiter;
    if (watched)
      waiter.emplace([&] { *reported = test::failures_of([&] { objects_.group.wait(); }).size(); });

    run_crew(*books, upheaval);
    ours.done();
    const std::vector<Failure> failures = audit_group(*books);
    if (waiter) {
      EXPECT_EQ(waiter->wait(), 0);
      EXPECT_EQ(*reported, failures.size());
    }
    EXPECT_EQ(objects_.group.clear_failures(), failures);
    audit_stock(*books, consumer);
    Worker(objects_, *books, crew_size, 0).use_mutex(true);
    repairs_ += static_cast<std::uint64_t>(books->repairs);
    audit_slots();
  }

  Child launch(Books& books, std::size_t number) {
    const std::uint64_t seed = random_();
    const std::uint64_t kill_time = random_() % (one_in(8) ? 1'500'000 : 300'000);
    const std::uint64_t stop_time = one_in(3) ? random_() % 150'000 + 1 : 0;
    const std::uint64_t head_start = one_in(4) ? 0 : random_() % 100;  // A new process is slow at first.
    const bool doomed = books.ledgers[number].doomed = !one_in(6);
    return Child([&] {
      books.ledgers[number].pid = getpid();
      Worker worker(objects_, books, number, seed);
      for (std::uint64_t call = 0; call < head_start; ++call) worker.make_a_call();
      if (stop_time != 0) signal_self_after(SIGSTOP, stop_time);
      if (doomed) signal_self_after(SIGKILL, kill_time);
      for (int call = 0; call < (doomed ? most_calls : 200); ++call) worker.make_a_call();
      if (doomed) test::die();
      worker.finish();
    });
  }

  void run_crew(Books& books, const std::function<void()>& upheaval) {
    // Mostly we recover at once, since a round in which waiters have to do it takes many ticks.
    const bool helpful = !tended_ && !one_in(40);
    const auto deadline = std::chrono::steady_clock::now() + test::patience;
    std::list<Child> crew;
    for (std::size_t launched = 0; launched < crew_size || !crew.empty(); std::this_thread::sleep_for(50us)) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "a worker hangs";
      while (launched < crew_size && crew.size() < at_once) {
        crew.push_back(launch(books, launched++));
        if (launched == crew_size / 2) upheaval();
      }
      const std::size_t ended = crew.remove_if([&](Child& worker) { return has_ended(worker); });
      if (ended == 0 || !helpful) continue;
      static_cast<void>(objects_.cond.status());
      static_cast<void>(objects_.mutex.status());
      static_cast<void>(objects_.stock.status());
    }
  }

  bool has_ended(Child& worker) {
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

  // Each worker's failures match one side of its ledger, and the count matches those sides.
  std::vector<Failure> audit_group(const Books& books) {
    Status status;
    EXPECT_TRUE(test::eventually([&] {
      status = objects_.group.status();
      return status.count == status.unclaimed;
    }));
    long least = 0;
    long most = 0;
    long explained = 0;
    for (const Ledger& ledger : std::span(books.ledgers).first(crew_size)) {
      const auto count = [&](bool lost) {
        return std::ranges::count_if(status.failures, [&](const Failure& failure) {
          return failure.pid == ledger.pid && failure.lost == lost;
        });
      };
      std::vector<long> units;
      const std::array<Account, 2> sides{ledger.before, ledger.after};
      for (const Account& side : sides) {
        if (side.held == count(true) && side.failed == count(false)) units.push_back(side.units);
      }
      EXPECT_FALSE(units.empty()) << "pid " << ledger.pid << " held " << +sides[0].held << " or "
                                  << +sides[1].held << " tasks, and lost " << count(true);
      least += units.empty() ? 0 : std::ranges::min(units);
      most += units.empty() ? 0 : std::ranges::max(units);
      explained += count(true) + count(false);
      lost_ += static_cast<std::uint64_t>(count(true));
      calls_ += ledger.calls;
      if (sides[0] != sides[1]) ++kills_inside_;
    }
    EXPECT_EQ(status.failure_count, explained);
    EXPECT_GE(status.unclaimed, least);
    EXPECT_LE(status.unclaimed, most);
    objects_.group.add(-status.unclaimed);
    return status.failures;
  }

  // The consumer leaves no token but those whose signal died with a waiter that had retaken the lock.
  void audit_stock(Books& books, Child& consumer) {
    const auto swallowed =
        std::ranges::count_if(std::span(books.ledgers).first(crew_size),
                              [](const Ledger& ledger) { return ledger.owes_a_token.load(); });
    EXPECT_TRUE(test::eventually([&] { return objects_.stock.lock()->tokens <= swallowed; }))
        << "a signal was lost";
    {
      const auto guard = objects_.stock.lock();
      books.closing = true;
      ++books.signals;
      objects_.cond.broadcast();
    }
    EXPECT_EQ(consumer.wait(), 0);
    const Stock stock = *objects_.stock.lock();
    for (std::size_t worker = 0; worker <= crew_size; ++worker) {
      const Ledger& ledger = books.ledgers[worker];
      EXPECT_THAT(stock.commits[worker],
                  testing::AnyOf(ledger.before.load().commits, ledger.after.load().commits));
    }
  }

  // No slot is left to the dead, and no table has grown with the number of deaths.
  void audit_slots() const {
    for (const std::string& name : directory_.files()) {
      const auto object = shm::open(shm::Directory::find({}), name, shm::Object::Role::user);
      EXPECT_TRUE(test::eventually([&] {
        object->recover(shm::Search::everyone);
        return !object->has_dead();
      })) << name;
      EXPECT_LT(object->capacity(), 512U) << name;
    }
  }

  Objects objects_;
  std::mt19937_64 random_{setting("CONVENE_STORM_SEED", 1)};
  std::uint64_t kills_ = 0, kills_inside_ = 0, stops_ = 0, calls_ = 0, lost_ = 0, repairs_ = 0;
};

TEST_F(Storm, OfKillsAndStopsAgreesWithTheLedgers) {
  rage([] {});
}

#ifdef CONVENE_HAS_DAEMON
TEST_F(Storm, OfKillsStopsAndDaemonRestartsAgreesWithTheLedgers) {
  test::Daemon daemon(directory_.path());
  tended_ = true;
  int restarts = 0;
  rage([&] {
    if (!one_in(tended_ ? 10 : 2)) return;
    tended_ ? daemon.kill() : daemon.start();
    tended_ = !tended_;
    if (tended_) ++restarts;
  });
  std::printf("%d daemon kills and restarts\n", restarts);
  EXPECT_EQ(daemon.process().running(), tended_);
}
#endif

}  // namespace
}  // namespace convene::proof
