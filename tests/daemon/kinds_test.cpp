// Members, limits, barriers and semaphores in bare calls and across restarts. What a client can show is in
// tests/conformance and tests/remote.

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

const std::string long_ttl = " ttl { seconds: 600 } ";

using DaemonMembers = Served;

TEST_F(DaemonMembers, ATaskTakesTheMemberThatItsLabelNamesAndReportsListTheRest) {
  client.create("name: 'g' members: ['db', 'web']");
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_EQ(client.expect("name: 'g' label: 'cache' request_id: 'id'")->count(), 3);
  }
  EXPECT_VERDICT("negative_count", client.done("name: 'g'"));
  EXPECT_THAT(client.claim("name: 'g' label: 'typo'").status.error_message(), HasSubstr("\"cache\""));
  const std::string lease = client.start("name: 'g' label: 'db'" + long_ttl)->lease();
  WaitGroup::open("g").claim("web").done();
  EXPECT_THAT(client.get("name: 'g'")->missing(), ElementsAre("cache"));
  const grpc::Status timeout = client.wait("name: 'g' timeout {}").status;
  EXPECT_THAT(wire::outstanding_of(timeout).value().missing, ElementsAre("cache"));
  EXPECT_THAT(timeout.error_message(), HasSubstr("missing: \"cache\""));
  client.finish(field("lease", lease) + "error: 'broke'");
  for (int life = 0; life < 2; ++life, restart()) {
    const grpc::Status failed = client.wait("name: 'g' fail_fast: true request_id: 'w'").status;
    EXPECT_TRUE(throws(Errc::task_failed, [&] { wire::throw_status(failed, "g"); }, {"missing: \"cache\""}));
  }
}

TEST_F(DaemonMembers, TheMostAndLongestNamesFitEveryAnswer) {
  std::string members;
  for (int number = 0; number < max_size; ++number) {
    members += field("members", std::string(max_label_bytes - 5, 'x') + std::to_string(10'000 + number));
  }
  EXPECT_VERDICT("limit_reached", client.create("name: 'g' members: 'one more'" + members));
  EXPECT_VERDICT("OK", client.create("name: 'g' request_id: 'c'" + members));
  EXPECT_EQ(client.get("name: 'g'")->missing_size(), max_size);
  EXPECT_VERDICT("timeout", client.wait("name: 'g' timeout {}"));
  EXPECT_VERDICT("nothing_to_claim", client.claim("name: 'g'"));
  const auto group = WaitGroup::open("g");
  for (int task = 0; task < 64; ++task) {
    group.start(std::string(max_label_bytes, 'y')).fail(std::string(max_reason_bytes, 'z'));
  }
  const std::string wait = "name: 'g' fail_fast: true request_id: 'w'";
  const grpc::Status first = client.wait(wait).status;
  EXPECT_EQ(verdict(first), "task_failed");
  EXPECT_EQ(client.wait(wait).status.error_details(), first.error_details());
}

TEST_F(DaemonMembers, BadInputIsRefusedAndMakesNothing) {
  for (const std::string& bad : {std::string("members: ''"), std::string("members: ['a', 'a']"),
                                 field("members", std::string(129, 'x')), std::string("limit: -1")}) {
    EXPECT_VERDICT("invalid_argument", client.create(bad)) << bad;
  }
  EXPECT_VERDICT("limit_reached", client.create("limit: 16385"));
  EXPECT_VERDICT("invalid_argument", client.create_barrier(""));
  EXPECT_VERDICT("invalid_argument", client.create_barrier("parties: 1 members: ['a', 'b']"));
  EXPECT_VERDICT("invalid_argument", client.create_semaphore(""));
  EXPECT_VERDICT("limit_reached", client.create_semaphore("slots: 16385"));
  EXPECT_THAT(directory.files(), testing::IsEmpty());

  client.create("name: 'g' members: 'a'");
  client.create_barrier("name: 'b' parties: 1");
  client.create_semaphore("name: 's' slots: 2");
  EXPECT_VERDICT("invalid_argument", client.expect("name: 'g' label: 'a'"));
  EXPECT_VERDICT("invalid_argument", client.expect("name: 'g'"));
  EXPECT_VERDICT("wrong_kind", client.create_barrier("name: 'b' parties: 2 exist_ok: true"));
  EXPECT_VERDICT("wrong_kind", client.create_semaphore("name: 's' slots: 1 exist_ok: true"));
  EXPECT_VERDICT("wrong_kind", client.join("name: 'g'"));
  EXPECT_VERDICT("wrong_kind", client.acquire("name: 'b'"));
  EXPECT_VERDICT("wrong_kind", client.start("name: 's'"));
  EXPECT_VERDICT("wrong_kind", client.wait("name: 'b'"));
  const std::string permit = field("lease", client.acquire("name: 's'" + long_ttl)->lease());
  EXPECT_VERDICT("wrong_kind", client.arrive(permit));
  EXPECT_VERDICT("wrong_kind", client.drop(permit));
  const std::string member = field("lease", client.join("name: 'b'" + long_ttl)->lease());
  EXPECT_VERDICT("nothing_to_claim", client.join("name: 'b'"));
  EXPECT_VERDICT("invalid_argument", client.arrive(member + "phase: -1"));
  EXPECT_VERDICT("invalid_argument", client.arrive(member + "phase: 1"));
  EXPECT_VERDICT("OK", client.arrive(member));
}

class DaemonBarrier : public Served {
 protected:
  std::string join(const std::string& label, const std::string& ttl = long_ttl) {
    return field("lease", client.join("name: 'b'" + field("label", label) + ttl)->lease());
  }
};

TEST_F(DaemonBarrier, AnArrivalOutlastsItsCallAndItsDaemonAndCountsOnce) {
  client.create_barrier("name: 'b' members: ['a', 'b', 'c']");
  const std::string a = join("a");
  const std::string b = join("b");
  for (int life = 0; life < 3; ++life, restart()) {
    const grpc::Status timeout = client.arrive(a + "timeout {}").status;
    EXPECT_THAT(wire::outstanding_of(timeout).value().missing, UnorderedElementsAre("b", "c"));
  }
  auto waiting = client.begin(&Client::arrive, b);
  ASSERT_TRUE(has_waiters("b", 1));
  const std::string c = join("c");
  for (int attempt = 0; attempt < 2; ++attempt) EXPECT_VERDICT("OK", client.drop(c));
  EXPECT_VERDICT("OK", waiting.get());
  EXPECT_VERDICT("OK", client.arrive(a));
  EXPECT_EQ(client.get("name: 'b'")->phase(), 1);
  EXPECT_VERDICT("lease_expired", client.arrive(c + "phase: 1"));
}

TEST_F(DaemonBarrier, AnyLossBreaksItAndIsNamedButACompletedPhaseStaysASuccess) {
  for (const std::string loss : {"finish", "expiry"}) {
    SCOPED_TRACE(loss);
    client.create_barrier("name: 'b' parties: 2");
    const std::string late = join("late");
    EXPECT_VERDICT("timeout", client.arrive(late + "timeout {}"));
    const std::string gone = join("gone", loss == "expiry" ? "ttl { seconds: 2 }" : long_ttl);
    EXPECT_VERDICT("OK", client.arrive(gone));
    if (loss == "finish") client.finish(gone);
    const grpc::Status broken = client.arrive(late + "phase: 1").status;
    EXPECT_TRUE(throws(Errc::task_failed, [&] { wire::throw_status(broken, "b"); }, {"broken", "\"gone\""}));
    EXPECT_VERDICT("OK", client.arrive(late));
    EXPECT_VERDICT("OK", client.arrive(gone));
    EXPECT_VERDICT("task_failed", client.arrive(gone + "phase: 1"));
    client.remove("name: 'b'");
  }
}

class DaemonSemaphore : public Served {
 protected:
  DaemonSemaphore() { client.create_semaphore("name: 's' slots: 1"); }

  const std::string acquire = "name: 's'" + long_ttl;
};

TEST_F(DaemonSemaphore, AWaiterThatTimesOutOrGoesAwayOrLosesItsDaemonTakesNothing) {
  const std::string held = field("lease", client.acquire(acquire + "label: 'holder'")->lease());
  const grpc::Status timeout = client.acquire(acquire + "timeout {}").status;
  EXPECT_EQ(wire::outstanding_of(timeout).value().holders.at(0).label, "holder");
  Client hasty = client;
  hasty.deadline = 100ms;
  EXPECT_FALSE(hasty.acquire(acquire).status.ok());
  ASSERT_TRUE(has_waiters("s", 0));
  auto orphan = client.begin(&Client::acquire, acquire);
  ASSERT_TRUE(has_waiters("s", 1));
  restart();
  EXPECT_FALSE(orphan.get().status.ok());
  client.finish(held + "error: 'which is no failure'");
  EXPECT_VERDICT("OK", client.acquire(acquire + "timeout {}"));
  EXPECT_EQ(status("s").failure_count, 0);
}

TEST_F(DaemonSemaphore, ARepeatKeepsItsPlaceInLineAndThenItsPermit) {
  const std::string held = field("lease", client.acquire(acquire)->lease());
  const std::string once = acquire + "request_id: 'id'";
  auto earlier = client.begin(&Client::acquire, once);
  ASSERT_TRUE(has_waiters("s", 1));
  auto behind = client.begin(&Client::acquire, acquire);
  ASSERT_TRUE(has_waiters("s", 2));
  auto repeat = client.begin(&Client::acquire, once);
  EXPECT_VERDICT("unavailable", earlier.get());
  client.finish(held);
  const auto granted = repeat.get();
  EXPECT_VERDICT("OK", granted);
  restart();
  EXPECT_EQ(client.acquire(once)->SerializeAsString(), granted->SerializeAsString());
  EXPECT_EQ(client.get("name: 's'")->holders().at(0).slot(), granted->slot());
}

TEST_F(DaemonSemaphore, APermitPassesOnWhenItsHolderDiesOrItsLeaseRunsOut) {
  const Handshake holding;
  Child holder([&] {
    const Permit permit = Semaphore::open("s").acquire();
    holding.post();
    hang();
  });
  holding.wait();
  auto silent = client.begin(&Client::acquire, "name: 's' ttl { nanos: 50000000 }");
  ASSERT_TRUE(has_waiters("s", 1));
  auto last = client.begin(&Client::acquire, acquire);
  ASSERT_TRUE(has_waiters("s", 2));
  holder.kill();
  EXPECT_VERDICT("OK", last.get());
  EXPECT_VERDICT("lease_expired", client.finish(field("lease", silent.get()->lease())));
}

TEST_F(DaemonSemaphore, AStoppedLocalWaiterHoldsUpARemoteOneOnlyBriefly) {
  const std::string held = field("lease", client.acquire(acquire)->lease());
  const Child stopped([] { const Permit permit = Semaphore::open("s").acquire(); });
  ASSERT_TRUE(has_waiters("s", 1));
  stopped.stop();
  auto behind = client.begin(&Client::acquire, acquire);
  ASSERT_TRUE(has_waiters("s", 2));
  client.finish(held);
  EXPECT_VERDICT("OK", behind.get());
}

using DaemonLimit = Served;

TEST_F(DaemonLimit, StartAndClaimWaitForRoom) {
  client.create("name: 'g' count: 1 limit: 1");
  Task running = WaitGroup::open("g").start();
  EXPECT_VERDICT("timeout", client.start("name: 'g' timeout {}"));
  auto claim = client.begin(&Client::claim, "name: 'g'" + long_ttl);
  ASSERT_TRUE(has_waiters("g", 1));
  auto claim_too_many = client.begin(&Client::claim, "name: 'g'");
  ASSERT_TRUE(has_waiters("g", 2));
  running.done();
  EXPECT_VERDICT("OK", client.finish(field("lease", claim.get()->lease())));
  EXPECT_VERDICT("nothing_to_claim", claim_too_many.get());
  EXPECT_VERDICT("OK", client.wait("name: 'g' timeout {}"));
  EXPECT_EQ(client.get("name: 'g'")->size(), 1);
}

}  // namespace
}  // namespace convene::test
