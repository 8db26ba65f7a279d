// Local and remote members of one group.

#include <convene/convene.hpp>

#include "tests/remote/fixture.hpp"

namespace convene::test {

struct LocalAndRemote : testing::Test, Server {};

TEST_F(LocalAndRemote, ALocalWaiterIsToldWhichRemoteWorkerDied) {
  const auto group = WaitGroup::create("group", 2);
  Peer victim("hold", "group", "victim", with_ttl(options, short_ttl));
  Peer survivor("hold", "group", "survivor", options);
  ASSERT_TRUE(victim.says("holding"));
  ASSERT_TRUE(survivor.says("holding"));
  victim.process().kill();
  survivor.finish();
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience)); }),
              testing::ElementsAre(lost_lease("victim")));
  EXPECT_TRUE(survivor.says("ok"));
}

TEST_F(LocalAndRemote, ARemoteWaiterIsToldWhichLocalWorkerDied) {
  const Handshake holding;
  Child victim([&] {
    const auto task = WaitGroup::open_or_create("group").start("victim");
    holding.post();
    hang();
  });
  holding.wait();
  const auto group = remote::WaitGroup::open("group", options);
  auto waiter = blocked_waiter(group);
  victim.kill();
  EXPECT_THAT(failures_of([&] { waiter.get(); }),
              testing::ElementsAre(testing::FieldsAre(victim.pid(), "victim", testing::_, true, "")));
}

TEST_F(LocalAndRemote, ARoundThatEndsWhileTheDaemonIsDeadReleasesItsRemoteWaiter) {
  const auto local = WaitGroup::create("group", 1);
  const auto group = remote::WaitGroup::open("group", options);
  auto waiter = blocked_waiter(group);
  daemon.kill();
  local.done();
  local.add(1);
  daemon.start();
  EXPECT_TRUE(waiter.get());
}

TEST_F(LocalAndRemote, AStatusMarksTheDaemonThatWaitsForARemoteCaller) {
  const auto local = WaitGroup::create("waited", 1);
  const auto handle = remote::WaitGroup::open("waited", options);
  auto waiter = blocked_waiter(handle);
  const auto only_the_daemon =
      testing::ElementsAre(testing::FieldsAre(daemon.process().pid(), testing::_, true));
  EXPECT_THAT(local.status().waiting, only_the_daemon);
  EXPECT_THAT(handle.status().waiting, only_the_daemon);
  local.done();
  EXPECT_TRUE(waiter.get());
}

TEST_F(LocalAndRemote, OtherKindsCanBeSeenAndRemovedButNotOpened) {
  auto mutex = Mutex::create("mutex");
  EXPECT_ERRC(wrong_kind, remote::WaitGroup::open("mutex", options));
  EXPECT_EQ(remote::status("mutex", options).kind, Kind::mutex);
  remote::remove("mutex", options);
  EXPECT_ERRC(removed, mutex.lock());
}

}  // namespace convene::test
