// A Cond wait that also watches a group.

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class CondPeers : public InTempDir {
 protected:
  const Cond changed_ = Cond::create();
  const Shared<int> items_ = Shared<int>::create();
  const WaitGroup peers_ = WaitGroup::create();
};

TEST_F(CondPeers, AConsumerLearnsThatItsProducerDiedAndHoldsTheLock) {
  Child producer = keeping([&] { return peers_.start("producer"); });
  Child consumer = blocked(changed_, [&] {
    auto guard = items_.lock();
    EXPECT_THAT(failures_of([&] { changed_.wait(guard, peers_, [&] { return *guard > 0; }); }),
                ElementsAre(lost(producer.pid(), "producer")));
    EXPECT_TRUE(guard.owns_lock());
  });
  producer.kill();
  EXPECT_EQ(consumer.wait(), 0);
  EXPECT_EQ(changed_.waiters(), 0U);
}

TEST_F(CondPeers, WhatTheProducerCommittedBeforeItDiedIsStillDelivered) {
  Child consumer = blocked(changed_, [&] {
    auto guard = items_.lock();
    changed_.wait(guard, peers_, [&] { return *guard > 0; });
    --*guard;
    EXPECT_ERRC(task_failed, changed_.wait(guard, peers_, [&] { return *guard > 0; }));
  });
  Child producer([&] {
    const Task task = peers_.start();
    ++*items_.lock();
    die();
  });
  EXPECT_EQ(producer.wait(), killed);
  EXPECT_EQ(consumer.wait(), 0);
}

TEST_F(CondPeers, HealthyPeersLeaveSignalsTimeoutsAndStopsAsTheyAre) {
  Task task = peers_.start();
  auto guard = items_.lock();
  const auto never = [] { return false; };
  std::stop_source stop;
  stop.request_stop();
  EXPECT_FALSE(changed_.wait_for(guard, peers_, 80ms, never));
  EXPECT_FALSE(changed_.wait_until(guard, peers_, steady_clock::now(), never));
  EXPECT_FALSE(changed_.wait(guard, peers_, stop.get_token(), never));
  task.done();
  const Child producer([&] {
    ++*items_.lock();
    changed_.signal();
  });
  EXPECT_TRUE(changed_.wait_for(guard, peers_, patience, [&] { return *guard > 0; }));
}

}  // namespace
}  // namespace convene::test
