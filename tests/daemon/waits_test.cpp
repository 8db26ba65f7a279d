#include <deque>
#include <thread>

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

using DaemonWaits = Served;

TEST_F(DaemonWaits, AWaiterIsReleasedByALocalOrARemoteDoneEvenIfTheGroupIsReusedAtOnce) {
  const auto group = WaitGroup::create("g", 1);
  for (const bool local : {true, false}) {
    auto wait = client.begin_wait("name: 'g'");
    ASSERT_TRUE(has_waiters("g", 1));
    local ? group.done() : static_cast<void>(client.done("name: 'g'"));
    group.add(1);
    EXPECT_VERDICT("OK", wait.get());
    EXPECT_TRUE(has_waiters("g", 0));
  }
}

TEST_F(DaemonWaits, ARemoteWaiterIsToldWhichLocalWorkerDied) {
  client.create("name: 'g'");
  Child survivor = hold_task("g", "survivor");
  Child victim = hold_task("g", "victim");
  auto patient = client.begin_wait("name: 'g'");
  auto hasty = client.begin_wait("name: 'g' fail_fast: true");
  ASSERT_TRUE(has_waiters("g", 2));
  const pid_t pid = victim.pid();
  victim.kill();
  const grpc::Status status = hasty.get().status;
  EXPECT_EQ(status.error_code(), grpc::ABORTED);
  const auto failures = failures_of([&] { wire::throw_status(status, "g"); });
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].pid, pid);
  EXPECT_TRUE(has_waiters("g", 1));
  survivor.kill();
  EXPECT_THAT(patient.get().status.error_message(), HasSubstr("2 tasks"));
}

TEST_F(DaemonWaits, ATimeoutListsWhoIsOutstandingAndZeroOnlyLooks) {
  client.create("name: 'g' count: 2");
  client.claim("name: 'g' label: 'stalled' ttl { seconds: 600 }");
  for (const char* timeout : {"timeout {}", "timeout { nanos: 20000000 }"}) {
    const grpc::Status status = client.wait(std::string("name: 'g' ") + timeout).status;
    EXPECT_EQ(status.error_code(), grpc::DEADLINE_EXCEEDED);
    const Status outstanding = wire::outstanding_of(status).value();
    EXPECT_EQ(outstanding.count, 2);
    EXPECT_EQ(outstanding.unclaimed, 1);
    EXPECT_EQ(outstanding.holders.at(0).label, "stalled");
  }
  EXPECT_TRUE(has_waiters("g", 0));
  client.create("name: 'idle'");
  EXPECT_VERDICT("OK", client.wait("name: 'idle' timeout {}"));
}

TEST_F(DaemonWaits, AWaitWhoseCallerGoesAwayLeavesNothingAndNoLongerKeepsTheGroupAlive) {
  std::optional group = WaitGroup::create("g", 1);
  grpc::ClientContext context;
  std::jthread waiter([&] {
    v1::WaitRequest request;
    v1::WaitResponse response;
    request.set_name("g");
    client.groups->Wait(&context, request, &response);
  });
  EXPECT_TRUE(has_waiters("g", 1));
  group.reset();
  EXPECT_VERDICT("OK", client.get("name: 'g'"));
  context.TryCancel();
  EXPECT_TRUE(eventually([&] { return directory.files().empty(); }));
}

TEST_F(DaemonWaits, CallsWaitForANameToAppearIfAsked) {
  EXPECT_VERDICT("not_found", client.wait("name: 'g' appear_timeout { nanos: 20000000 }"));
  EXPECT_VERDICT("not_found",
                 client.wait("name: 'g' appear_timeout { seconds: 600 } timeout { nanos: 20000000 }"));
  EXPECT_VERDICT("not_found", client.start("name: 'g' appear_timeout { nanos: 20000000 }"));
  auto wait = client.begin_wait("name: 'g' appear_timeout { seconds: 600 }");
  auto claim = std::async(
      [&] { return client.claim("name: 'g' appear_timeout { seconds: 600 } ttl { seconds: 600 }"); });
  EXPECT_EQ(claim.wait_for(100ms), std::future_status::timeout);
  const auto group = WaitGroup::create("g", 1);
  EXPECT_VERDICT("OK", client.finish(field("lease", claim.get()->lease())));
  EXPECT_VERDICT("OK", wait.get());
}

TEST_F(DaemonWaits, AWaiterHearsOfARemovalAndNeverTouchesTheNextGroupOfThatName) {
  const std::vector<std::function<void()>> removals{[] { remove("g"); }, [&] { client.remove("name: 'g'"); },
                                                    [&] { std::filesystem::remove(directory / "g"); }};
  client.create("name: 'g' count: 1");
  for (const auto& removal : removals) {
    auto wait = client.begin_wait("name: 'g'");
    ASSERT_TRUE(has_waiters("g", 1));
    removal();
    client.create("name: 'g' count: 2");
    EXPECT_EQ(client.done("name: 'g'")->count(), 1);
    EXPECT_VERDICT("removed", wait.get());
  }
}

TEST_F(DaemonWaits, AResumedWaitLearnsThatItsOwnRoundEndedWhileTheDaemonWasDown) {
  const auto group = WaitGroup::create("g", 1);
  auto wait = client.begin_wait("name: 'g' request_id: 'w'");
  ASSERT_TRUE(has_waiters("g", 1));
  daemon.kill();
  EXPECT_EQ(wait.get().status.error_code(), grpc::UNAVAILABLE);
  group.done();
  group.add(1);
  restart();
  EXPECT_VERDICT("OK", client.wait("name: 'g' request_id: 'w'"));
  EXPECT_VERDICT("timeout", client.wait("name: 'g' request_id: 'new' timeout {}"));
}

TEST_F(DaemonWaits, ARepeatedWaitGetsItsFirstAnswerWhateverHappenedSince) {
  std::optional group = WaitGroup::create("g");
  EXPECT_VERDICT("OK", client.wait("name: 'g' request_id: 'good'"));
  group->start("first").fail("broke");
  const std::string report = client.wait("name: 'g' request_id: 'bad'").status.error_message();
  EXPECT_THAT(report, HasSubstr("first"));
  group->clear_failures();
  group->start("second").fail("broke");
  for (int life = 0; life < 2; ++life, group.reset(), restart()) {
    EXPECT_VERDICT("OK", client.wait("name: 'g' request_id: 'good'"));
    EXPECT_EQ(client.wait("name: 'g' request_id: 'bad'").status.error_message(), report);
  }
}

TEST_F(DaemonWaits, WaitsThatFailAlikeShareOneStoredReport) {
  const auto size_at_rest = file_size(directory / ".convened.receipts");
  const auto group = WaitGroup::create("g");
  for (int task = 0; task < 64; ++task) group.start().fail(std::string(max_reason_bytes, 'x'));
  for (int wait = 0; wait < 200; ++wait) {
    EXPECT_VERDICT("task_failed", client.wait("name: 'g'" + field("request_id", std::to_string(wait))));
  }
  EXPECT_LT(file_size(directory / ".convened.receipts") - size_at_rest, 1U << 20);
}

TEST_F(DaemonWaits, AClientTimesOutByItsOwnClockWhileTheDaemonIsStoppedAndLocalCallsCarryOn) {
  const auto group = WaitGroup::create("g", 1);
  auto wait = client.begin_wait("name: 'g'");
  ASSERT_TRUE(has_waiters("g", 1));
  daemon.process().stop();
  client.deadline = 100ms;
  EXPECT_EQ(client.wait("name: 'g' timeout { nanos: 1000 }").status.error_code(), grpc::DEADLINE_EXCEEDED);
  group.done();
  group.wait();
  daemon.process().resume();
  EXPECT_VERDICT("OK", wait.get());
}

// By default gRPC hangs up at the third such ping.
TEST_F(DaemonWaits, ASilentWaitThatPingsStaysConnected) {
  grpc::ChannelArguments pinging;
  pinging.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 100);
  pinging.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  client.create("name: 'g' count: 1");
  EXPECT_VERDICT("timeout", Client(daemon.address(), pinging).wait("name: 'g' timeout { seconds: 5 }"));
}

TEST_F(DaemonWaits, ThousandsOfWaitersTakeNoThreadsAndAreAllReleased) {
  constexpr int groups = 100;
  constexpr int waiters = 3000;
  struct Pending {
    grpc::ClientContext context;
    v1::WaitResponse response;
    grpc::Status status;
  };
  grpc::CompletionQueue queue;
  std::deque<Pending> waits(waiters);
  for (int group = 0; group < groups; ++group)
    client.create("count: 1" + field("name", std::to_string(group)));
  for (int index = 0; Pending & wait : waits) {
    v1::WaitRequest request;
    request.set_name(std::to_string(index++ % groups));
    wait.context.set_deadline(std::chrono::system_clock::now() + 2 * patience);
    client.groups->AsyncWait(&wait.context, request, &queue)->Finish(&wait.response, &wait.status, &wait);
  }
  std::jthread collector([&] {
    void* tag = nullptr;
    bool ok = false;
    for (int index = 0; index < waiters; ++index) queue.Next(&tag, &ok);
  });
  for (int group = 0; group < groups; ++group)
    EXPECT_TRUE(has_waiters(std::to_string(group), waiters / groups));
  const std::filesystem::directory_iterator threads("/proc/" + std::to_string(daemon.process().pid()) +
                                                    "/task");
  EXPECT_LT(std::distance(begin(threads), end(threads)), 64);
  for (int group = 0; group < groups; ++group) WaitGroup::open(std::to_string(group)).done();
  collector.join();
  EXPECT_EQ(std::count_if(waits.begin(), waits.end(), [](const Pending& wait) { return wait.status.ok(); }),
            waiters);
}

}  // namespace
}  // namespace convene::test
