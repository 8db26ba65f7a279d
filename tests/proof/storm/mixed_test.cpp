// The storm on every kind of object but the Barrier.

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <span>

#include "shm/objects/lifetime.hpp"
#include "tests/proof/storm/storm.hpp"
#include "tests/proof/storm/worker.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"
#ifdef CONVENE_HAS_DAEMON
#include "tests/support/daemon.hpp"
#endif

namespace convene::proof {
namespace {

using test::Child;

constexpr std::size_t at_once = 4;
constexpr int most_calls = 20'000;  // Keeps an Account's numbers in range.

class MixedStorm : public Storm {
 protected:
  /// `upheaval` runs in the middle of each round.
  void rage(const std::function<void()>& upheaval) {
    repeat([&] { play_round(upheaval); });
    std::printf(
        "%lu kills (%lu inside a change), %lu stops, %lu calls, %lu lost tasks, %lu repairs, "
        "%lu holds under a limit\n",
        kills_, kills_inside_, stops_, calls_, lost_, repairs_, visits_);
  }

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

    run_workers(*books, upheaval);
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
    audit_limits(*books);
    audit_slots();
  }

  Child launch(Books& books, std::size_t number) {
    const std::uint64_t seed = random_();
    const std::uint64_t head_start = one_in(4) ? 0 : random_() % 100;  // A new process is slow at first.
    const bool doomed = books.ledgers[number].doomed = !one_in(6);
    const Timers timers = draw_timers(doomed);
    return Child([&] {
      books.ledgers[number].pid = getpid();
      Worker worker(objects_, books, number, seed);
      for (std::uint64_t call = 0; call < head_start; ++call) worker.make_a_call();
      timers.arm();
      for (int call = 0; call < (doomed ? most_calls : 200); ++call) worker.make_a_call();
      if (doomed) test::die();
      worker.finish();
    });
  }

  void run_workers(Books& books, const std::function<void()>& upheaval) {
    // Mostly we recover at once, since a round in which waiters have to do it takes many ticks.
    const bool helpful = !tended_ && !one_in(40);
    const auto launch_next = [&](std::size_t number) {
      if (number == crew_size / 2) upheaval();
      return launch(books, number);
    };
    run_crew(crew_size, at_once, launch_next, [&] {
      if (!helpful) return;
      for (const char* name : std::span(object_names).subspan(1)) static_cast<void>(status(name));
    });
  }

  // Each worker's failures and its member match one side of its ledger, and the count matches those sides.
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
      const bool missing = std::ranges::count(status.missing, member_name(ledger)) == 1;
      std::vector<long> units;
      const std::array<Account, 2> sides{ledger.before, ledger.after};
      for (const Account& side : sides) {
        if (side.held == count(true) && side.failed == count(false) && side.expects == missing) {
          units.push_back(side.units + side.expects);
        }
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
    objects_.group.add(std::ssize(status.missing) - status.unclaimed);
    for (const std::string& member : status.missing) objects_.group.claim(member).done();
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

  // All the room is free again, and only the doomed have lost tasks.
  void audit_limits(const Books& books) {
    visits_ += books.permits.audit() + books.limited_tasks.audit();
    EXPECT_TRUE(test::eventually([&] { return status("limited").count + status("slots").count == 0; }));
    std::array<std::optional<Permit>, storm_limit> permits;
    for (std::optional<Permit>& permit : permits) permit = objects_.slots.try_acquire_for(test::patience);
    EXPECT_TRUE(permits[0] && permits[1] && permits[0]->slot() != permits[1]->slot()) << "a slot is lost";
    for (const Failure& failure : objects_.limited.clear_failures()) {
      const auto is_named = [&](const Ledger& ledger) { return ledger.doomed && ledger.pid == failure.pid; };
      EXPECT_TRUE(failure.lost && std::ranges::any_of(books.ledgers, is_named)) << to_string(failure);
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
  std::uint64_t kills_inside_ = 0, calls_ = 0, lost_ = 0, repairs_ = 0, visits_ = 0;
};

TEST_F(MixedStorm, OfKillsAndStopsAgreesWithTheLedgers) {
  rage([] {});
}

#ifdef CONVENE_HAS_DAEMON
TEST_F(MixedStorm, OfKillsStopsAndDaemonRestartsAgreesWithTheLedgers) {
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
