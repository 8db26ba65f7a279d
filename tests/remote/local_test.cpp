// Local and remote members of one group.

#include <array>
#include <convene/convene.hpp>
#include <set>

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
              testing::ElementsAre(failure_is(victim.pid(), "victim", testing::_, true, "")));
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
      testing::ElementsAre(testing::FieldsAre(daemon.process().pid(), testing::_, true, testing::_, ""));
  EXPECT_THAT(local.status().waiting, only_the_daemon);
  EXPECT_THAT(handle.status().waiting, only_the_daemon);
  local.done();
  EXPECT_TRUE(waiter.get());
}

TEST_F(LocalAndRemote, EitherSideTakesTheOthersMembersUnderOneLimit) {
  const auto local = WaitGroup::create("group", {"near", "far"}, {.limit = 1});
  const auto group = remote::WaitGroup::open("group", options);
  Task near = local.claim("near");
  EXPECT_FALSE(group.try_claim("far"));
  auto waiter = std::async(std::launch::async, [&] { return group.claim("far"); });
  ASSERT_TRUE(eventually([&] { return local.status().waiters == 1; }));
  near.done();
  remote::Task far = waiter.get();
  EXPECT_FALSE(local.try_start());
  group.expect("last");
  far.done();
  local.claim("last").done();
  EXPECT_TRUE(group.wait_for(patience));
}

TEST_F(LocalAndRemote, MembersOfBothSidesStayInStepAtOneBarrier) {
  constexpr std::uint64_t phases = 50;
  const auto local = Barrier::create("step", 4);
  const auto step = remote::Barrier::open_or_create("step", 4, options);
  std::atomic<std::uint64_t> arrivals = 0;
  const auto take_part = [&](const auto& barrier) {
    return std::async(std::launch::async, [&] {
      auto me = barrier.join();
      for (std::uint64_t phase = 0; phase < phases; ++phase) {
        ++arrivals;
        EXPECT_EQ(me.arrive_and_wait(), phase);
        EXPECT_EQ(arrivals / 4, phase + 1);
      }
      me.arrive_and_drop();
    });
  };
  std::array members{take_part(local), take_part(local), take_part(step), take_part(step)};
  for (std::future<void>& member : members) member.get();
}

TEST_F(LocalAndRemote, BothSidesOfABarrierAreToldOfADeathOnEither) {
  for (const bool remote_dies : {false, true}) {
    const auto local = Barrier::create("", 3);
    Member near = local.join();
    remote::Member far = remote::Barrier::open(local.name(), options).join();
    std::optional<Peer> remote_victim;
    std::optional<Child> local_victim;
    if (remote_dies) {
      remote_victim.emplace("join", local.name(), "victim", with_ttl(options, short_ttl));
    } else {
      local_victim.emplace([&] {
        const Member member = local.join("victim");
        hang();
      });
    }
    ASSERT_TRUE(eventually([&] { return local.status().holders.size() == 3; }));
    auto near_wait = std::async(std::launch::async, [&] { return near.arrive_and_wait_for(patience); });
    auto far_wait = std::async(std::launch::async, [&] { return far.arrive_and_wait_for(patience); });
    (remote_dies ? remote_victim->process() : *local_victim).kill();
    EXPECT_TRUE(throws(Errc::task_failed, [&] { near_wait.get(); }, {"victim"}));
    EXPECT_TRUE(throws(Errc::task_failed, [&] { far_wait.get(); }, {"victim"}));
  }
}

TEST_F(LocalAndRemote, WaitersOfBothSidesStandInOneLineForASlot) {
  const auto local = Semaphore::create("gpus", 1);
  const auto gpus = remote::Semaphore::open("gpus", options);
  Permit permit = local.acquire();
  std::vector<std::future<std::uint64_t>> tokens;
  const auto line_up = [&](const auto& semaphore) {
    tokens.push_back(std::async(std::launch::async, [&] { return semaphore.acquire().token(); }));
    ASSERT_TRUE(eventually([&] { return gpus.status().waiters == std::ssize(tokens); }));
  };
  line_up(gpus);
  line_up(local);
  line_up(gpus);
  line_up(local);
  const std::uint64_t earlier = permit.token();
  permit.release();
  // A waiter that is slow to wake may be passed over, so only the remote ones, which the daemon serves, keep
  // order.
  const std::array got{tokens[0].get(), tokens[1].get(), tokens[2].get(), tokens[3].get()};
  EXPECT_THAT(got, testing::Each(testing::Gt(earlier)));
  EXPECT_LT(got[0], got[2]);
  EXPECT_EQ(std::set(got.begin(), got.end()).size(), 4U);
}

TEST_F(LocalAndRemote, OtherKindsCanBeSeenAndRemovedButNotOpened) {
  auto mutex = Mutex::create("mutex");
  EXPECT_ERRC(wrong_kind, remote::WaitGroup::open("mutex", options));
  EXPECT_EQ(remote::status("mutex", options).kind, Kind::mutex);
  remote::remove("mutex", options);
  EXPECT_ERRC(removed, mutex.lock());
}

}  // namespace convene::test
