// Random deadlines and kills on one Cond and one Shared. No signal is lost or doubled, and no value is torn.

#include <array>
#include <random>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

struct Ledger {
  int sent;
  int woken;
  int steady;                   // Waiters in line that have no deadline and are never killed.
  std::array<int, 1024> block;  // All the same at every commit.
};

class Stress : public InTempDir, public testing::WithParamInterface<unsigned> {
 protected:
  static constexpr int steady_waiters = 3;
  static constexpr int bound = 10'000'000;

  static void check(const Ledger& ledger) {
    if (ledger.woken > ledger.sent) throw std::logic_error("a signal was doubled");
    if (!std::ranges::all_of(ledger.block, [&](int cell) { return cell == ledger.block.front(); })) {
      throw std::logic_error("a torn value was seen");
    }
  }

  unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }

  Child waiter(bool steady) {
    random_.discard(1);
    return Child([&] {
      auto guard = ledger_.lock();
      for (int i = 0; i < bound; ++i) {
        const std::chrono::nanoseconds timeout = steady ? forever : 1us * below(2000);
        guard->steady += steady ? 1 : 0;
        if (cond_.wait_for(guard, timeout) == std::cv_status::no_timeout) ++guard->woken;
        guard->steady -= steady ? 1 : 0;
        check(*guard);
      }
    });
  }

  Child writer() {
    return Child([&] {
      for (int i = 0; i < bound; ++i) {
        std::this_thread::sleep_for(100us);
        const auto guard = ledger_.lock();
        check(*guard);
        for (int& cell : guard->block) {
          ++cell;
          if (&cell == &guard->block[512]) std::this_thread::sleep_for(100us);
        }
      }
    });
  }

  // Returns holding the lock, with every signal so far accounted for and all the steady waiters in line.
  Shared<Ledger>::Guard settled() {
    auto guard = ledger_.lock();
    guard.unlock();
    const bool reached = eventually([&] {
      guard.lock();
      check(*guard);
      if (guard->woken == guard->sent && guard->steady == steady_waiters) return true;
      guard.unlock();
      return false;
    });
    if (!reached) throw std::logic_error("a signal was lost");
    return guard;
  }

  [[nodiscard]] const Cond& cond() const { return cond_; }

 private:
  std::mt19937 random_{GetParam()};
  Cond cond_ = Cond::create();
  Shared<Ledger> ledger_ = Shared<Ledger>::create();
};

INSTANTIATE_TEST_SUITE_P(Seeded, Stress, testing::Values(1U, 2U));

TEST_P(Stress, NoSignalIsLostOrDoubledAndNoValueIsTorn) {
  std::array<Child, steady_waiters> steady{waiter(true), waiter(true), waiter(true)};
  std::array timed{waiter(false), waiter(false), waiter(false), waiter(false)};
  Child scribbler = writer();
  for (int round = 0; round < 200; ++round) {
    Child* victim = nullptr;
    {
      // Under the lock, no waiter is between its wake-up and counting it, and each signal has a taker.
      const auto guard = settled();
      for (unsigned signals = 1 + below(steady_waiters); signals > 0; --signals) {
        ++guard->sent;
        cond().signal();
        if (victim != nullptr || below(6) != 0) continue;
        victim = &timed.at(below(timed.size()));
        ASSERT_EQ(victim->kill(), killed);
      }
    }
    if (victim != nullptr) *victim = waiter(false);
    std::this_thread::sleep_for(1us * below(500));
    if (below(5) != 0) continue;
    ASSERT_EQ(scribbler.kill(), killed);
    scribbler = writer();
  }
  EXPECT_GT(settled()->block.front(), 0);
  for (Child& child : steady) EXPECT_TRUE(child.running());
}

}  // namespace
}  // namespace convene::test
