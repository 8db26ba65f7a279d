// A WaitGroup with a limit on its running tasks.

#include <atomic>
#include <thread>

#include "tests/conformance/groups.hpp"

namespace convene::test::conformance {
namespace {

class Limits : public Groups {
 protected:
  [[nodiscard]] Options limited(std::int64_t limit) const {
    Options with_limit = options;
    with_limit.limit = limit;
    return with_limit;
  }
};

INSTANTIATE_TEST_SUITE_P(, Limits, testing::ValuesIn(routes), route_name);

TEST_P(Limits, EveryWayToBeginATaskWaitsForRoomInOrderOfArrival) {
  const auto group = WaitGroup::create("group", 1, limited(2));
  group.expect("member");
  EXPECT_EQ(group.status().size, 2);
  auto lasting = group.start();
  auto task = group.start();
  std::vector<std::future<Task>> line;
  line.push_back(blocked(group, [&] { return group.start(); }));
  line.push_back(blocked(group, [&] { return group.claim(); }));
  line.push_back(blocked(group, [&] { return group.claim("member"); }));
  line.push_back(blocked(group, [&] { return group.try_start_for(patience).value(); }));
  auto last = blocked(group, [&] { group.go([] {}); });
  for (std::future<Task>& next : line) {
    EXPECT_TRUE(is_blocked(next));
    task.done();
    task = next.get();
  }
  EXPECT_TRUE(is_blocked(last));
  task.done();
  last.get();
  lasting.done();
  EXPECT_TRUE(group.wait_for(patience));
}

TEST_P(Limits, NoMoreThanTheLimitEverRun) {
  const auto group = WaitGroup::create("group", 0, limited(3));
  std::atomic<int> running = 0;
  std::atomic<int> ran = 0;
  in_parallel(4, [&](int) {
    for (int i = 0; i < 15; ++i) {
      group.go([&] {
        EXPECT_LE(++running, 3);
        std::this_thread::sleep_for(1ms);
        --running;
        ++ran;
      });
    }
  });
  ASSERT_TRUE(group.wait_for(patience));
  EXPECT_EQ(ran, 60);
}

TEST_P(Limits, ATimeoutOrAStopEndsTheWaitOfGoAndChangesNothing) {
  const auto group = WaitGroup::create("group", {"db", "web"}, limited(1));
  auto task = group.claim("db");
  std::atomic<int> ran = 0;
  const auto work = [&] { ++ran; };
  EXPECT_ERRC(timed_out, group.go(work, "web", {.timeout = 10ms}));
  std::stop_source stop;
  auto stopped = blocked(group, [&] { group.go(work, "web", {.stop = stop.get_token()}); });
  stop.request_stop();
  EXPECT_ERRC(cancelled, stopped.get());
  EXPECT_EQ(group.status().missing, std::vector<std::string>{"web"});
  task.done();
  group.go(work, "web", {.timeout = patience});
  ASSERT_TRUE(group.wait_for(patience));
  EXPECT_EQ(ran, 1);
}

TEST_P(Limits, ATryThatFindsNoRoomChangesNothing) {
  const auto group = WaitGroup::create("group", {"db", "web"}, limited(1));
  auto task = group.try_claim("db").value();
  EXPECT_FALSE(group.try_start());
  EXPECT_FALSE(group.try_claim("web"));
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(group.try_start_for(30ms, "web"));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 30ms);
  EXPECT_FALSE(group.try_claim_for(1ms, "web"));
  EXPECT_FALSE(group.try_start_until(std::chrono::system_clock::now() + 1ms));
  EXPECT_FALSE(group.try_claim_until(std::chrono::steady_clock::now() - 1h, "web"));
  task.done();
  EXPECT_EQ(group.status().count, 1);
  group.try_start("web").value().done();
  EXPECT_TRUE(group.wait_for(patience));
}

TEST_P(Limits, AWaiterThatIsCancelledOrKilledBeginsNoTask) {
  const auto group = WaitGroup::create("group", 0, limited(1));
  auto task = group.start();
  std::stop_source source;
  auto cancelled = blocked(group, [&] { return group.start("cancelled", source.get_token()); });
  const auto victim = start_peer("start", "group", "victim");
  EXPECT_TRUE(eventually([&] { return group.status().waiters == 2; }));
  source.request_stop();
  EXPECT_ERRC(cancelled, cancelled.get());
  victim->process().kill();
  EXPECT_TRUE(eventually([&] { return group.status().waiters == 0; }));
  task.done();
  group.try_start_for(patience).value().done();
  EXPECT_TRUE(group.wait_for(patience));
}

TEST_P(Limits, AKilledOrFailedTaskMakesRoomAndIsReported) {
  const auto group = WaitGroup::create("group", 0, limited(1));
  const auto victim = peer("start", "group", "victim");
  auto next = blocked(group, [&] { return group.try_start_for(patience, "bad").value(); });
  victim->process().kill();
  next.get().fail("why");
  group.try_start_for(patience).value().done();
  EXPECT_THAT(reported_by(group),
              ElementsAre(death(victim->process().pid(), "victim"), failure("bad", "why")));
}

TEST_P(Limits, AClaimWithNothingToClaimIsRefusedWithoutWaitingForRoom) {
  const auto group = WaitGroup::create("group", 0, limited(1));
  auto task = group.start();
  EXPECT_ERRC(nothing_to_claim, group.try_claim_for(patience));
  task.done();
}

TEST_P(Limits, RemoveEndsThoseWhoWaitForRoom) {
  const auto group = WaitGroup::create("group", 0, limited(1));
  const auto task = group.start();
  auto waiter = blocked(group, [&] { return group.try_start_for(patience); });
  remove("group", options);
  EXPECT_ERRC(removed, waiter.get());
}

TEST_P(Limits, ABadOrDifferentLimitIsRefused) {
  EXPECT_ERRC(invalid_argument, WaitGroup::create("group", 0, limited(0)));
  EXPECT_ERRC(invalid_argument, WaitGroup::create("group", 0, limited(-1)));
  EXPECT_TRUE(
      throws(Errc::limit_reached, [&] { WaitGroup::create("group", 0, limited(max_size + 1)); }, {"16384"}));
  EXPECT_ERRC(not_found, open());
  const auto group = WaitGroup::create("group", 0, limited(max_size));
  EXPECT_TRUE(
      throws(Errc::wrong_kind, [&] { WaitGroup::open_or_create("group", 0, limited(7)); }, {"16384", "7"}));
  EXPECT_TRUE(throws(Errc::wrong_kind, [&] { WaitGroup::open("group", limited(7)); }, {"16384", "7"}));
  EXPECT_EQ(WaitGroup::open_or_create("group", 0, limited(max_size)).status().size, max_size);
  EXPECT_EQ(WaitGroup::open_or_create("group", 0, options).status().size, max_size);
  const auto unlimited = WaitGroup::create("unlimited", 0, options);
  EXPECT_ERRC(wrong_kind, WaitGroup::open_or_create("unlimited", 0, limited(7)));
}

}  // namespace
}  // namespace convene::test::conformance
