#include <gmock/gmock.h>

#include <list>
#include <string>

#include "client/local/access.hpp"
#include "shm/kinds/cond_wait.hpp"
#include "shm/wait/sleeper.hpp"
#include "tests/proof/points/groups.hpp"
#include "tests/proof/points/stage.hpp"

namespace convene::proof {
namespace {

using testing::AnyOf;

// Notes that a wait has retaken it.
struct NotingLock {
  void lock() { retaken = true; }
  void unlock() {}
  bool retaken = false;
};

// A Cond and its waiters in the trial's own process.
struct Line {
  void join(char who) {
    waits.emplace_back([this, who] {
      NotingLock lock;
      cond.wait(lock);
      woken_ += who;
    });
  }

  // Who has been woken, in alphabetical order.
  std::string woken() {
    std::ranges::sort(woken_);
    return woken_;
  }

  // Each of those who are left is woken by one more signal, in turn, and nobody by less.
  void expect_in_line(const std::string& left) {
    woken_.clear();
    pass(a_while);
    EXPECT_EQ(cond.waiters(), left.size());
    for (std::size_t signals = 0; signals <= left.size(); ++signals) {
      EXPECT_EQ(woken_, left.substr(0, signals));
      cond.signal();
      answer_rings();
    }
    expect_no_leak("c");
  }

  Cond cond = Cond::create("c");
  std::list<Fiber> waits;

 private:
  std::string woken_;
};

TEST(CondPoints, ASignalIsSentOnceOrNotAtAll) {
  at_every_point([](Stage& stage) {
    Line queue;
    for (const char who : {'a', 'b', 'c'}) queue.join(who);
    stage.cast([&] {
      mark();
      queue.cond.signal();
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    const bool sent = queue.woken() == "a";
    EXPECT_TRUE(sent || !stage.finished());
    queue.cond.signal();
    answer_rings();
    queue.join('d');
    stage.resume();
    answer_rings();
    const bool twice = sent || stage.finished();
    EXPECT_EQ(queue.woken(), twice ? "ab" : "a");
    queue.expect_in_line(twice ? "cd" : "bcd");
  });
}

TEST(CondPoints, ABroadcastWakesAllWhoWaitedOrNobody) {
  at_every_point([](Stage& stage) {
    Line queue;
    for (const char who : {'a', 'b'}) queue.join(who);
    stage.cast([&] {
      mark();
      queue.cond.broadcast();
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    const bool sent = queue.woken() == "ab";
    EXPECT_TRUE(sent || (queue.woken().empty() && !stage.finished()));
    queue.join('c');
    stage.resume();
    answer_rings();
    EXPECT_EQ(queue.woken(), sent ? "ab" : stage.finished() ? "abc" : "");
    queue.expect_in_line(sent ? "c" : stage.finished() ? "" : "abc");
  });
}

TEST(CondPoints, AWaitersSignalIsConsumedOrPassedOn) {
  at_every_point([](Stage& stage) {
    Line queue;
    const test::Scratch<NotingLock> lock;
    stage.cast([&] {
      mark();
      queue.cond.wait(*lock);
      mark();
    });
    stage.interrupt([&] {
      queue.join('a');
      queue.cond.signal();
      queue.join('b');
    });
    pass(a_while);
    const bool passed = queue.woken() == "a";
    EXPECT_TRUE(passed || queue.woken().empty());
    if (stage.killed()) {
      EXPECT_THAT(passed, AnyOf(!lock->retaken, !stage.finished()));
      return queue.expect_in_line(passed ? "b" : "ab");
    }
    // If the signal went past it, the victim had not yet joined, and will now stand last.
    EXPECT_FALSE(passed && stage.slept());
    stage.resume([&] {
      if (passed) queue.cond.broadcast();
    });
    answer_rings();
    EXPECT_EQ(unrung_sleeps(), 0);
    queue.expect_in_line(passed ? "" : "ab");
  });
}

TEST(CondPoints, AWaitThatTimesOutConsumesNoSignal) {
  at_every_point([](Stage& stage) {
    Line queue;
    queue.join('a');
    const test::Scratch<bool> signalled;
    stage.cast([&] {
      NotingLock lock;
      mark();
      const std::cv_status status = queue.cond.wait_for(lock, 20ms);
      mark();
      *signalled = status == std::cv_status::no_timeout;
    });
    stage.interrupt([&] { queue.join('b'); });
    queue.join('c');
    queue.cond.signal();
    queue.cond.signal();
    stage.resume();
    stage.killed() ? pass(a_while) : answer_rings();
    EXPECT_EQ(queue.woken(), *signalled ? "a" : "ab");
    queue.expect_in_line(*signalled ? "bc" : "c");
  });
}

TEST(CondPoints, RecoveryPassesASignalOnOnce) {
  at_every_point([](Stage& stage) {
    Line queue;
    for (int dead = 0; dead < 2; ++dead) {
      die_in([&] {
        NotingLock lock;
        queue.cond.wait(lock);
      });
    }
    for (const char who : {'a', 'b'}) queue.join(who);
    queue.cond.signal();
    stage.cast([&] {
      mark();
      static_cast<void>(queue.cond.waiters());
      mark();
    });
    stage.interrupt();
    stage.let_others_react();
    EXPECT_EQ(queue.woken(), "a");
    expect_no_leak("c");
    for (const char who : {'c', 'd', 'e'}) queue.join(who);
    stage.resume();
    queue.expect_in_line("bcde");
  });
}

TEST(CondPoints, APredicateWaitEndsOnceItsChangeIsCommitted) {
  at_every_point([](Stage& stage) {
    const auto cond = Cond::create("c");
    const auto value = Shared<int>::create("v");
    const Fiber wait([&] {
      auto guard = value.lock();
      cond.wait(guard, [&] { return *guard == 1; });
    });
    stage.cast([&] {
      static_cast<void>(value.lock());
      mark();
      *value.lock() = 1;
      cond.signal();
      mark();
    });
    stage.interrupt();
    stage.resume();
    stage.finished() ? answer_rings() : pass(2s);
    const bool ended = wait.ended();
    EXPECT_EQ(ended, *value.lock() == 1);
    EXPECT_TRUE(ended || !stage.finished());
  });
}

TEST(CondPoints, AConsumerGetsTheValueOrLearnsThatItsProducerDied) {
  at_every_point([](Stage& stage) {
    const auto cond = Cond::create("c");
    const auto value = Shared<int>::create("v");
    const auto peers = WaitGroup::create("g");
    std::vector<Failure> failures;
    const Fiber consumer([&] {
      auto guard = value.lock();
      failures = test::failures_of([&] { cond.wait(guard, peers, [&] { return *guard == 1; }); });
      EXPECT_EQ(*guard, failures.empty() ? 1 : 0);
    });
    stage.cast([&] {
      Task task = peers.start("producer");
      static_cast<void>(value.lock());
      mark();
      *value.lock() = 1;
      cond.signal();
      task.done();
      mark();
    });
    stage.interrupt();
    stage.resume();
    stage.finished() ? answer_rings() : pass(100ms);
    EXPECT_TRUE(consumer.ended());
    EXPECT_LE(failures.size(), stage.finished() ? 0U : 1U);
    expect_lost(failures, stage.pid(), "producer");
  });
}

// The victim waits below the public call, which would spend most of its instructions on throwing.
TEST(CondPoints, AWaitThatItsPeersEndConsumesNoSignal) {
  at_every_point([](Stage& stage) {
    Line queue;
    const auto peers = WaitGroup::create("g");
    Task producer = peers.start();
    // The victim may print the task's pid, so its path would vary with the number of digits.
    detail::object_of<shm::Group>(peers).slot(1).process = 1;
    stage.cast([&] {
      std::optional<shm::CondWait> wait(std::in_place, detail::object_of<shm::CondQueue>(queue.cond),
                                        &detail::object_of<shm::Group>(peers));
      mark();
      const bool over = block(*wait, detail::never, {});
      wait.reset();
      mark();
      EXPECT_TRUE(over);
    });
    queue.join('a');
    queue.join('b');
    stage.interrupt([&] { producer.fail("the reason"); });
    queue.cond.signal();
    stage.resume();
    stage.let_others_react();
    EXPECT_EQ(queue.woken(), "a");
    queue.expect_in_line("b");
  });
}

}  // namespace
}  // namespace convene::proof
