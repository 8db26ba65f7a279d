// Shared and Cond through several daemons.

#include "tests/etcd/fixture.hpp"
#include "tests/support/network.hpp"
#include "tests/support/updaters.hpp"

namespace convene::test {
namespace {

using EtcdValues = TwoDaemons;

remote::Options through(const std::string& address) { return {.address = address, .retry_for = patience}; }

TEST_F(EtcdValues, ACondsLineSpansTheDaemons) {
  const auto here = remote::Cond::create("c", through(one.daemon.address()));
  const auto there = remote::Cond::open("c", through(other.daemon.address()));
  std::vector<std::future<bool>> waiters;
  for (const remote::Cond* cond : {&there, &here, &there}) {
    waiters.push_back(std::async(std::launch::async, [cond] { return cond->wait_for(patience); }));
    ASSERT_TRUE(has_waiters("c", std::ssize(waiters)));
  }
  for (std::int64_t left = 3; auto& waiter : waiters) {
    here.signal();
    EXPECT_TRUE(waiter.get());
    ASSERT_TRUE(has_waiters("c", --left));
  }
}

// The daemon's lease, which holds the line, begins anew when etcd restarts.
TEST_F(EtcdValues, AWaiterWhoseTransactionGotNoAnswerLeavesTheLine) {
  Link link(one.directory / "link", cluster.socket(0));
  const EtcdDaemon behind("unix:" + link.address());
  const auto cond = remote::Cond::create("c", {.address = behind.daemon.address(), .retry_for = 0s});
  const auto in_line = [&] { return cluster.under("/convene/lines/").kvs_size(); };
  link.drop_answers();
  auto waiter = std::async(std::launch::async, [&] { cond.wait(); });
  ASSERT_TRUE(eventually([&] { return in_line() == 1; }));
  cluster.kill(0);
  link.cut();
  EXPECT_TRUE(throws(Errc::unavailable, [&] { waiter.get(); }));
  cluster.start(0);
  link.restore();
  EXPECT_TRUE(has_waiters("c", 0));
  EXPECT_TRUE(eventually([&] { return in_line() == 0; }));
}

TEST_F(EtcdValues, ReadingAValueThatStaysWritesNothing) {
  const auto value = remote::Shared<int>::open_or_create("v", 1, through(one.daemon.address()));
  const auto written = [&] { return cluster.under("/convene/groups/").kvs().at(0).mod_revision(); };
  remote::Shared<int>::open("v", through(other.daemon.address())).update([](int& number) { ++number; });
  const std::int64_t before = written();
  EXPECT_EQ(value.get(), 2);
  EXPECT_EQ(written(), before);
}

TEST(EtcdValuesUnderFaults, NoUpdateIsLostOrCountedTwiceWhileDaemonsAndLeadersAreKilled) {
  Cluster cluster;
  EtcdDaemon one(cluster.endpoints());
  EtcdDaemon other(cluster.endpoints(1));
  remote::Shared<Tally>::create("tally", {}, through(one.daemon.address()));
  Updaters updaters(through(one.daemon.address() + ',' + other.daemon.address()));
  for (int round = 0; round < 2; ++round) {
    for (EtcdDaemon* victim : {&one, &other, &one, &other}) {
      ASSERT_TRUE(updaters.make_progress());
      victim->daemon.restart();
    }
    const std::size_t leader = cluster.leader();
    cluster.kill(leader);
    ASSERT_TRUE(updaters.make_progress());
    cluster.start(leader);
  }
  updaters.finish_and_check();
}

}  // namespace
}  // namespace convene::test
