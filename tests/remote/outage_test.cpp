// Links that break, and daemons that die or freeze.

#include <thread>

#include "client/remote/suspend_detector.hpp"
#include "tests/remote/fixture.hpp"

namespace convene::test {

struct RemoteOutage : OnEachBackEnd {
  remote::WaitGroup open_at(const std::string& address) {
    remote::Options elsewhere = options;
    elsewhere.address = address;
    return remote::WaitGroup::open("group", elsewhere);
  }

  remote::WaitGroup group = remote::WaitGroup::create("group", 1, options);
};
INSTANTIATE_TEST_SUITE_P(, RemoteOutage, testing::ValuesIn(remote_routes), route_name);

TEST_P(RemoteOutage, AWaiterWhoseLinkDropsLearnsThatItsOwnRoundEnded) {
  Link link = link_to(*this);
  const auto linked = open_at(link.address());
  auto waiter = blocked_waiter(linked);
  link.cut();
  group.done();
  group.add(1);
  link.restore();
  EXPECT_TRUE(waiter.get());
  EXPECT_EQ(group.status().count, 1);
}

TEST_P(RemoteOutage, ACallWhoseAnswerIsLostTakesEffectOnce) {
  Link link = link_to(*this);
  const auto linked = open_at(link.address());
  const auto answer_lost = [&](const std::function<void()>& call, std::int64_t count, std::int64_t failures) {
    const auto took_effect = [&] {
      const Status status = group.status();
      return status.count == count && status.failure_count == failures;
    };
    link.drop_answers();
    auto caller = std::async(std::launch::async, call);
    EXPECT_TRUE(eventually(took_effect));
    link.cut();
    link.restore();
    caller.get();
    EXPECT_TRUE(took_effect());
  };
  remote::Task task;
  answer_lost([&] { linked.add(4); }, 5, 0);
  answer_lost([&] { linked.done(); }, 4, 0);
  answer_lost([&] { task = linked.start(); }, 5, 0);
  answer_lost([&] { task.fail("why"); }, 4, 1);
  answer_lost([&] { EXPECT_EQ(linked.clear_failures().size(), 1U); }, 4, 0);
}

TEST_P(RemoteOutage, AnErrorSaysThatAnUnansweredCallMayHaveTakenEffect) {
  Link link = link_to(*this);
  options.retry_for = 200ms;
  const auto linked = open_at(link.address());
  link.drop_answers();
  auto caller = std::async(std::launch::async, [&] { linked.done(); });
  EXPECT_TRUE(eventually([&] { return group.status().count == 0; }));
  link.cut();
  EXPECT_TRUE(throws(Errc::unavailable, [&] { caller.get(); }, {"may have taken effect"}));
}

TEST_P(RemoteOutage, ARepeatLeavesTheNextGroupOfThatNameAlone) {
  Link link = link_to(*this);
  const auto linked = open_at(link.address());
  link.drop_answers();
  auto caller = std::async(std::launch::async, [&] { linked.done(); });
  EXPECT_TRUE(group.wait_for(patience));
  link.cut();
  remote::remove("group", options);
  group = remote::WaitGroup::create("group", 1, options);
  link.restore();
  caller.get();
  EXPECT_EQ(group.status().count, 1);
}

TEST_P(RemoteOutage, WaitsAndTasksMoveToTheNextAddress) {
  Link link = link_to(*this);
  const auto either = open_at(link.address() + "," + daemon.address());
  auto task = either.claim();
  auto waiter = blocked_waiter(either);
  link.cut();
  task.done();
  EXPECT_TRUE(waiter.get());
}

TEST_P(RemoteOutage, ALeaseIsRenewedElsewhereWhenItsDaemonFallsSilent) {
  Link link = link_to(*this);
  options.ttl = 2 * short_ttl;
  auto task = open_at(link.address() + "," + daemon.address()).claim();
  // A younger lease with nowhere else to go shows when a whole ttl has passed.
  Link only = link_to(*this, ".only");
  link.drop_answers();
  auto witness = open_at(only.address()).start();
  only.cut();
  EXPECT_TRUE(eventually([&] { return witness.lost().stop_requested(); }));
  EXPECT_FALSE(task.lost().stop_requested());
  task.done();
}

TEST_P(RemoteOutage, TasksAndWaitsOutliveARestart) {
  auto task = group.claim();
  auto waiter = blocked_waiter(group);
  EXPECT_EQ(daemon.terminate(), 0);
  daemon.start();
  daemon.kill();
  auto finisher = std::async(std::launch::async, [&] { task.done(); });
  daemon.start();
  finisher.get();
  EXPECT_TRUE(waiter.get());
}

TEST_P(RemoteOutage, TheCountIsExactThoughTheDaemonIsKilledAgainAndAgain) {
  std::atomic<std::int64_t> rounds = 0;
  {
    std::vector<std::jthread> clients(8);
    for (std::jthread& client : clients) {
      client = std::jthread([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++rounds) {
          EXPECT_NO_THROW({
            group.add(3);
            group.claim().done();
            group.done();
          });
        }
      });
    }
    for (int kills = 0; kills < 15; ++kills) {
      ASSERT_TRUE(eventually([&, before = rounds.load()] { return rounds > before + 8; }));
      daemon.restart();
    }
  }
  EXPECT_EQ(group.status().count, 1 + rounds);
  EXPECT_FALSE(group.failed());
}

TEST_P(RemoteOutage, AWaitTimesOutOrIsCancelledThoughTheDaemonIsStopped) {
  std::stop_source stop;
  auto untimed = std::async(std::launch::async, [&] { group.wait({.stop = stop.get_token()}); });
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  daemon.process().stop();
  EXPECT_FALSE(group.wait_for(50ms));
  stop.request_stop();
  EXPECT_ERRC(cancelled, untimed.get());
}

TEST_P(RemoteOutage, AHolderGivesUpItsLeaseByItsOwnClock) {
  auto task = remote::WaitGroup::open("group", with_ttl(options, short_ttl)).claim("cut off");
  daemon.kill();
  EXPECT_TRUE(eventually([&] { return task.lost().stop_requested(); }));
  daemon.start();  // Which may give the lease more time, but the work has been cut short.
  EXPECT_ERRC(lease_expired, task.done());
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience)); }),
              testing::ElementsAre(lost_lease("cut off")));
}

TEST_P(RemoteOutage, AWaitIsUnavailableOnceTheDaemonStaysAway) {
  options.retry_for = 200ms;
  const auto impatient = open_at(daemon.address());
  auto waiter = blocked_waiter(impatient);
  daemon.kill();
  EXPECT_ERRC(unavailable, waiter.get());
  EXPECT_ERRC(unavailable, impatient.done());
}

// The public header cannot include the generated one.
TEST(RemoteOptions, HaveTheDefaultsOfEveryClient) {
  EXPECT_EQ(remote::Options().ttl, std::chrono::milliseconds(v1::DEFAULT_TTL_MS));
  EXPECT_EQ(remote::Options().retry_for, std::chrono::milliseconds(v1::DEFAULT_RETRY_MS));
}

TEST(StoppedWaiter, RepeatsItsWaitOnlyWhileADaemonMustRememberIt) {
  // The seconds at which the blocked waiter ran, and at which it wants to repeat the call.
  const auto may_repeat = [](std::initializer_list<int> awake, int repeat) {
    const auto at = [](int second) { return remote::BootTime(std::chrono::seconds(second)); };
    remote::SuspendDetector detector(at(0));
    EXPECT_TRUE(detector.may_attempt(at(0)));
    for (const int second : awake) detector.still_blocked(at(second));
    return detector.may_attempt(at(repeat));
  };
  EXPECT_TRUE(may_repeat({10, 20, 30, 40, 50, 60, 70}, 71));
  EXPECT_TRUE(may_repeat({5}, 40));
  EXPECT_FALSE(may_repeat({5}, 70));
  EXPECT_FALSE(may_repeat({5, 70, 75}, 79));
  EXPECT_FALSE(may_repeat({5, 35, 65}, 66));
  EXPECT_TRUE(may_repeat({5, 70, 75, 80, 85}, 86));
}

// A server with gRPC's defaults hangs up at the fourth ping, and this client does not try again.
TEST(SilentWait, StaysConnectedThroughItsPings) {
  Server server;
  server.options.retry_for = 0s;
  EXPECT_FALSE(remote::WaitGroup::create("group", 1, with_ttl(server.options, short_ttl)).wait_for(9s));
}

}  // namespace convene::test
