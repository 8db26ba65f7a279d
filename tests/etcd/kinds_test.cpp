// Members, limits, barriers and semaphores across two daemons, and when one of them dies or loses an answer.

#include <convene/remote.hpp>
#include <set>
#include <thread>

#include "tests/etcd/fixture.hpp"
#include "tests/support/deployment.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

using testing::ElementsAre;

using EtcdKinds = TwoDaemons;

const std::string long_ttl = " ttl {seconds: 600} ";

// Names of the greatest length, in falling order.
std::vector<std::string> longest_names(int count) {
  std::vector<std::string> names;
  for (int number = count; number > 0; --number) names.emplace_back(std::to_string(number)).resize(128, '.');
  return names;
}

std::string as_members(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += field("members", name);
  return text;
}

TEST_F(EtcdKinds, TheMostMembersWithTheLongestNamesAppearAtOnceAndLeaveWithTheirGroup) {
  const std::vector<std::string> names = longest_names(16'384);
  const std::string request = "name: 'g' exist_ok: true" + as_members(names);
  auto claim = b.begin(&Client::claim,
                       "name: 'g' appear_timeout {seconds: 600}" + field("label", names.back()) + long_ttl);
  // On a slow machine an attempt may run out of time, which leaves nothing but names that will be deleted.
  ASSERT_TRUE(eventually([&] { return a.create(request).status.ok(); }));
  EXPECT_VERDICT("OK", claim.get());
  const std::int64_t revision = cluster.revision();
  EXPECT_VERDICT("OK", b.create(request));
  EXPECT_LT(cluster.revision() - revision, 10) << "it wrote the names again";
  EXPECT_VERDICT("OK", b.expect("name: 'g' label: 'late'"));
  EXPECT_VERDICT("limit_reached", a.expect("name: 'g' label: 'too many'"));

  std::vector<std::string> missing(names.begin(), names.end() - 1);
  missing.emplace_back("late");
  const auto status = b.get("name: 'g'");
  EXPECT_TRUE(std::ranges::equal(status->missing(), missing));
  EXPECT_EQ(status->unclaimed(), 16'384);
  const std::int64_t keys = cluster.under("/convene/members/").count();
  EXPECT_VERDICT("OK", a.remove("name: 'g'"));
  EXPECT_EQ(cluster.under("/convene/members/").count(), keys - 16'384);
}

TEST_F(EtcdKinds, ADaemonThatDiesWhileItWritesTheNamesLeavesNoGroupAndNoNames) {
  Link link(one.directory / "link", cluster.socket(0));
  EtcdDaemon doomed("unix:" + link.address());
  Client client(doomed.daemon.address());
  // This leaves the daemon with the lease that it needs, so its first step reaches etcd, and no second.
  client.create("name: 'other' request_id: 'create'");
  link.drop_answers();
  auto broken = client.begin(&Client::create, "name: 'g'" + as_members(longest_names(300)));
  ASSERT_TRUE(eventually([&] { return cluster.under("/convene/held/staging/").count() == 2; }));
  doomed.daemon.kill();
  EXPECT_FALSE(broken.get().status.ok());
  EXPECT_VERDICT("not_found", b.get("name: 'g'"));
  EXPECT_GT(cluster.under("/convene/members/g/").count(), 0);

  EXPECT_VERDICT("OK", b.create("name: 'g'" + as_members(longest_names(200))));
  EXPECT_EQ(b.get("name: 'g'")->missing_size(), 200);
  const etcdserverpb::RangeResponse staging = cluster.under("/convene/held/staging/");
  for (const auto& entry : staging.kvs()) {
    if (entry.lease() != 0) cluster.revoke(entry.lease());
  }
  EXPECT_TRUE(eventually([&] { return cluster.under("/convene/held/staging/").count() == 0; }));
  EXPECT_EQ(cluster.under("/convene/members/g/").count(), 200);
  EXPECT_EQ(b.get("name: 'g'")->missing_size(), 200);
}

TEST_F(EtcdKinds, OnlyAnObjectThatUsesSomethingNewLeavesTheFirstFormat) {
  a.create("name: 'plain' count: 1");
  a.claim("name: 'plain' label: 'task'" + long_ttl);
  a.create("name: 'named' members: 'db'");
  a.create("name: 'limited' limit: 2");
  a.create("name: 'later'");
  a.expect("name: 'later' label: 'db'");
  a.create_barrier("name: 'barrier' parties: 1");
  a.create_semaphore("name: 'semaphore' slots: 1");
  const etcdserverpb::RangeResponse groups = cluster.under("/convene/groups/");
  ASSERT_EQ(groups.count(), 6);
  for (const auto& entry : groups.kvs()) {
    EXPECT_EQ(entry.value().substr(0, 2), entry.key().ends_with("plain") ? "\x08\x01" : "\x08\x02")
        << entry.key();
  }
  EXPECT_EQ(cluster.under("/convene/held/tasks/plain/").kvs(0).value().substr(0, 2), "\x08\x01");
}

TEST_F(EtcdKinds, OnlyARetryOrReplacementLeavesTheSecondFormat) {
  const auto format_of = [&](const std::string& name) {
    return cluster.under("/convene/groups/").kvs(name == "g" ? 0 : 1).value().at(1);
  };
  a.create("name: 'g' members: 'db'");
  a.finish(field("lease", a.claim("name: 'g' label: 'db'")->lease()) + "error: 'broke'");
  EXPECT_EQ(format_of("g"), 2);
  b.claim("name: 'g' label: 'db'" + long_ttl);
  a.expect("name: 'g' label: 'web'");
  EXPECT_EQ(format_of("g"), 3);
  a.create_barrier("name: 'p' parties: 1 replace_within {seconds: 600}");
  EXPECT_EQ(format_of("p"), 3);
}

TEST_F(EtcdKinds, TokensGrowInANewClusterAndPastADaemonWhoseClockWasAhead) {
  a.create_semaphore("name: 's' slots: 1");
  const std::uint64_t token = a.acquire("name: 's'")->token();
  const SingleEtcd fresh;
  const EtcdDaemon successor(fresh.endpoint());
  Client client(successor.daemon.address());
  client.create_semaphore("name: 's' slots: 1");
  EXPECT_GT(client.acquire("name: 's'")->token(), token);

  // Format 2, id 7, version 1, a semaphore of one slot whose last token was 2^62.
  cluster.put("/convene/groups/ahead",
              std::string("\x08\x02\x11\x07\0\0\0\0\0\0\0\x20\x01\x70\x06\x78\x01\xa0\x01", 19) +
                  std::string(8, '\x80') + '\x40');
  EXPECT_VERDICT("OK", a.remove("name: 'ahead'"));
  b.create_semaphore("name: 'ahead' slots: 1");
  EXPECT_EQ(b.acquire("name: 'ahead'")->token(), (std::uint64_t{1} << 62) + 1);
}

TEST_F(EtcdKinds, ACrowdIsReplacedThroughBothDaemonsAndLeavesNoKeys) {
  constexpr std::size_t size = 80;
  a.create_barrier("name: 'p' replace_within {seconds: 600} parties: " + std::to_string(size));
  const auto all_at_once = [&](auto method, const std::vector<std::string>& requests) {
    std::vector<decltype(a.begin(method, ""))> calls;
    calls.reserve(requests.size());
    for (const std::string& request : requests)
      calls.push_back((calls.size() % 3 == 0 ? a : b).begin(method, request));
    return calls;
  };
  const auto join_all = [&] {
    std::vector<std::string> leases;
    for (auto& call : all_at_once(&Client::join, std::vector(size, "name: 'p'" + long_ttl))) {
      const auto joined = call.get();
      EXPECT_VERDICT("OK", joined);
      leases.push_back(field("lease", joined->lease()));
    }
    return leases;
  };
  for (auto& call : all_at_once(&Client::finish, join_all())) EXPECT_VERDICT("OK", call.get());
  EXPECT_EQ(b.get("name: 'p'")->missing_size(), size);
  const std::vector<std::string> leases = join_all();
  for (auto& call : all_at_once(&Client::arrive, leases)) EXPECT_EQ(call.get()->replacements(), size);
  a.finish(leases[0]);
  b.remove("name: 'p'");
  for (const char* keys : {"/convene/held/", "/convene/holders/", "/convene/former/"})
    EXPECT_EQ(cluster.under(keys).count(), 0) << keys;
}

TEST_F(EtcdKinds, WaitersInBothDaemonsAreServedInOrderOfArrival) {
  a.create_semaphore("name: 's' slots: 1");
  auto held = a.acquire("name: 's'" + long_ttl);
  std::vector<std::future<Answer<v1::AcquireResponse>>> waiters;
  for (Client* client : {&b, &a, &a, &b, &b, &a}) {
    waiters.push_back(client->begin(&Client::acquire, "name: 's'" + long_ttl));
    ASSERT_TRUE(has_waiters("s", std::ssize(waiters)));
  }
  for (auto& waiter : waiters) {
    const std::uint64_t token = held->token();
    EXPECT_VERDICT("OK", a.finish(field("lease", held->lease())));
    held = waiter.get();  // Had a later one taken the permit, this would run into its deadline.
    ASSERT_EQ(held.verdict(), "OK");
    EXPECT_GT(held->token(), token);
  }
  a.remove("name: 's'");
  b.create_semaphore("name: 's' slots: 1");
  EXPECT_GT(b.acquire("name: 's'")->token(), held->token());
}

TEST_F(EtcdKinds, TheWaitersOfAFrozenDaemonArePassedOverAndKeepTheirPlace) {
  b.create_semaphore("name: 's' slots: 1");
  const std::string first = b.acquire("name: 's'" + long_ttl)->lease();
  auto frozen = a.begin(&Client::acquire, "name: 's'" + long_ttl);
  ASSERT_TRUE(has_waiters("s", 1));
  one.daemon.process().stop();
  b.finish(field("lease", first));
  const auto second = b.acquire("name: 's' timeout {}" + long_ttl);
  EXPECT_VERDICT("OK", second);
  one.daemon.process().resume();
  EXPECT_VERDICT("timeout", a.acquire("name: 's' timeout {}"));
  b.finish(field("lease", second->lease()));
  EXPECT_VERDICT("OK", frozen.get());
}

TEST_F(EtcdKinds, ALargeRequestIsNotPassedInAnotherDaemonUntilItsOwnIsGone) {
  b.create_semaphore("name: 's' slots: 3");
  const std::string first = b.acquire("name: 's'" + long_ttl)->lease();
  auto large = a.begin(&Client::acquire, "name: 's' slots: 3" + long_ttl);
  ASSERT_TRUE(has_waiters("s", 1));
  EXPECT_VERDICT("timeout", b.acquire("name: 's' timeout {}"));
  EXPECT_VERDICT("timeout", b.acquire("name: 's' timeout {seconds: 1 nanos: 500000000}"));
  b.finish(field("lease", first));
  b.finish(field("lease", large.get()->lease()));

  EXPECT_VERDICT("OK", b.acquire("name: 's'" + long_ttl));
  ASSERT_TRUE(has_waiters("s", 0));
  auto doomed = a.begin(&Client::acquire, "name: 's' slots: 3" + long_ttl);
  ASSERT_TRUE(has_waiters("s", 1));
  const std::int64_t daemons_lease = cluster.under("/convene/waiting/s/").kvs(0).lease();
  auto small = b.begin(&Client::acquire, "name: 's' slots: 2" + long_ttl);
  ASSERT_TRUE(has_waiters("s", 2));
  one.daemon.kill();
  cluster.revoke(daemons_lease);
  EXPECT_THAT(small.get()->slots(), ElementsAre(1, 2));
}

TEST_F(EtcdKinds, OnlySeveralSlotsOrAnotherSizeGiveASemaphoreTheThirdFormat) {
  for (const char* name : {"plain", "resized", "several"})
    a.create_semaphore(field("name", name) + "slots: 2");
  EXPECT_VERDICT("OK", a.acquire("name: 'plain' slots: 1" + long_ttl));
  EXPECT_VERDICT("invalid_argument", a.acquire("name: 'plain' slots: 3"));
  EXPECT_VERDICT("OK", a.resize("name: 'plain' size: 2"));
  EXPECT_VERDICT("OK", a.resize("name: 'resized' size: 3"));
  EXPECT_VERDICT("OK", a.acquire("name: 'several' slots: 2" + long_ttl));
  const etcdserverpb::RangeResponse groups = cluster.under("/convene/groups/");
  ASSERT_EQ(groups.count(), 3);
  for (const auto& entry : groups.kvs()) {
    EXPECT_EQ(entry.value().substr(0, 2), entry.key().ends_with("plain") ? "\x08\x02" : "\x08\x03")
        << entry.key();
  }
}

TEST_F(EtcdKinds, AnAttemptThatWasLeftBehindInAnotherDaemonDoesNotTakeThePermit) {
  a.create_semaphore("name: 's' slots: 1");
  const std::string first = a.acquire("name: 's'" + long_ttl)->lease();
  const std::string request = "name: 's' request_id: 'acquire'" + long_ttl;
  auto left_behind = a.begin(&Client::acquire, request);
  ASSERT_TRUE(has_waiters("s", 1));
  auto repeat = b.begin(&Client::acquire, request);
  ASSERT_TRUE(has_waiters("s", 2));
  a.finish(field("lease", first));
  const auto granted = repeat.get();
  EXPECT_VERDICT("OK", granted);
  EXPECT_EQ(b.acquire(request)->token(), granted->token());
  // If its daemon was so slow that it was passed over, it looks only now, and finds that the permit has
  // ended.
  EXPECT_VERDICT("OK", b.finish(field("lease", granted->lease())));
  const auto other_answer = left_behind.get();
  EXPECT_TRUE(other_answer.verdict() == "unavailable" || other_answer.verdict() == "lease_expired")
      << other_answer.verdict();
  EXPECT_VERDICT("lease_expired", a.acquire(request));
  EXPECT_EQ(b.get("name: 's'")->count(), 0);
}

TEST_F(EtcdKinds, ARepeatThatOnlyTriesEndsAnAttemptInAnotherDaemonAndTakesNoPlace) {
  a.create_semaphore("name: 's' slots: 1");
  const std::string first = a.acquire("name: 's'" + long_ttl)->lease();
  const std::string request = "name: 's' request_id: 'acquire'" + long_ttl;
  auto left_behind = a.begin(&Client::acquire, request);
  ASSERT_TRUE(has_waiters("s", 1));
  EXPECT_VERDICT("timeout", b.acquire(request + "timeout {}"));
  EXPECT_EQ(a.get("name: 's'")->waiters(), 1);
  a.finish(field("lease", first));
  EXPECT_VERDICT("unavailable", left_behind.get());
  EXPECT_VERDICT("OK", b.acquire("name: 's' timeout {}"));
}

TEST_F(EtcdKinds, APermitWhoseAnswerIsLostIsReturnedByARepeatAndElseRunsOut) {
  a.create_semaphore("name: 's' slots: 2");
  const std::string request = "name: 's' request_id: 'acquire'" + long_ttl;
  const auto unheard = a.acquire(request);
  a.acquire("name: 's' label: 'silent' ttl {seconds: 2}");
  one.daemon.kill();
  const auto repeat = b.acquire(request);
  EXPECT_EQ(repeat->SerializeAsString(), unheard->SerializeAsString());
  EXPECT_EQ(b.acquire("name: 's'")->slot(), 1);
  EXPECT_EQ(b.get("name: 's'")->failure_count(), 0);
}

TEST_F(EtcdKinds, ATaskIsAttachedByTheTimeThatItsHolderHasIt) {
  for (const std::string name : {"g1", "g2", "g3"}) {
    Link link(one.directory / name, one.directory / wire::socket_name);
    const remote::Options options{.address = "unix:" + link.address(), .ttl = 1h, .reconnect_within = 0s};
    remote::Task task = remote::WaitGroup::create(name, 0, options).start();
    link.cut();
    EXPECT_VERDICT("task_failed", b.wait(field("name", name)));
    link.restore();
    EXPECT_TRUE(throws(Errc::lease_expired, [&] { task.done(); }));
  }
}

TEST_F(EtcdKinds, AnArrivalCountsOnceAcrossADaemonsDeathAndABrokenLink) {
  Link link(one.directory / "link", cluster.socket(0));
  const EtcdDaemon behind("unix:" + link.address());
  Client c(behind.daemon.address());
  c.create_barrier("name: 'b' members: ['x', 'y', 'z']");
  std::map<std::string, std::string> lease;
  for (const char* member : {"x", "y", "z"}) {
    lease[member] = field("lease", c.join("name: 'b'" + field("label", member) + long_ttl)->lease());
  }
  const auto missing = [&] {
    const auto status = b.get("name: 'b'");
    return std::set(status->missing().begin(), status->missing().end());
  };
  auto broken = a.begin(&Client::arrive, lease["x"]);
  ASSERT_TRUE(has_waiters("b", 1));
  one.daemon.kill();
  EXPECT_FALSE(broken.get().status.ok());
  for (int repeat = 0; repeat < 3; ++repeat) EXPECT_VERDICT("timeout", b.arrive(lease["x"] + "timeout {}"));
  EXPECT_THAT(missing(), ElementsAre("y", "z"));

  auto unheard = c.begin(&Client::arrive, lease["y"]);
  ASSERT_TRUE(eventually([&] { return missing().size() == 1; }));
  link.cut();
  link.restore();
  EXPECT_THAT(missing(), ElementsAre("z"));
  EXPECT_VERDICT("OK", b.arrive(lease["z"]));
  EXPECT_VERDICT("OK", unheard.get());
  EXPECT_EQ(b.get("name: 'b'")->phase(), 1);
  EXPECT_THAT(missing(), ElementsAre("x", "y", "z"));
}

TEST_F(EtcdKinds, ACompletedPhaseIsASuccessForAWaiterWhoseDaemonMissedItAndTheBreak) {
  Link link(one.directory / "link", cluster.socket(0));
  const EtcdDaemon behind("unix:" + link.address());
  a.create_barrier("name: 'b' parties: 2");
  const std::string slow = field("lease", a.join("name: 'b' label: 'slow'" + long_ttl)->lease());
  const std::string gone = field("lease", a.join("name: 'b' label: 'gone'" + long_ttl)->lease());
  auto waiter = Client(behind.daemon.address()).begin(&Client::arrive, slow);
  ASSERT_TRUE(has_waiters("b", 1));
  link.cut();
  EXPECT_VERDICT("OK", a.arrive(gone));
  EXPECT_VERDICT("OK", a.finish(gone + "error: 'why'"));
  cluster.compact();
  link.restore();
  EXPECT_VERDICT("OK", waiter.get());
  for (const std::string& member : {slow, gone}) {
    EXPECT_VERDICT("OK", b.arrive(member));
    EXPECT_THAT(b.arrive(member + "phase: 1").status.error_message(), HasSubstr("gone"));
  }

  // The first phase of a new barrier with that name is not theirs.
  a.remove("name: 'b'");
  EXPECT_EQ(cluster.under("/convene/former/").count(), 0);
  a.create_barrier("name: 'b' parties: 1");
  EXPECT_VERDICT("OK", a.arrive(field("lease", a.join("name: 'b'")->lease())));
  EXPECT_VERDICT("lease_expired", b.arrive(slow));
}

// Calls `make` with each number below `count`, 64 at a time.
template <class Make>
auto in_parallel(std::size_t count, Make make) {
  std::vector<decltype(make(0))> answers(count);
  std::vector<std::jthread> threads;
  for (std::size_t first = 0; first < 64; ++first) {
    threads.emplace_back([&, first] {
      for (std::size_t index = first; index < count; index += 64) answers[index] = make(index);
    });
  }
  threads.clear();
  return answers;
}

TEST_F(EtcdKinds, ThousandsOfPartiesAndSlotsFit) {
  constexpr std::size_t size = 4096;
  const auto either = [&](std::size_t index) -> Client& { return index % 2 == 0 ? a : b; };
  a.create_semaphore("name: 's' slots: 4096");
  std::set<std::int64_t> slots;
  std::set<std::uint64_t> tokens;
  for (const auto& permit : in_parallel(size, [&](std::size_t index) {
         return either(index).acquire("name: 's'" + field("request_id", std::to_string(index)) + long_ttl);
       })) {
    ASSERT_EQ(permit.verdict(), "OK");
    slots.insert(permit->slot());
    tokens.insert(permit->token());
  }
  EXPECT_EQ(slots.size(), size);
  EXPECT_EQ(*slots.rbegin(), size - 1);
  EXPECT_EQ(tokens.size(), size);
  EXPECT_VERDICT("timeout", a.acquire("name: 's' timeout {}"));

  const std::vector<std::string> names = longest_names(size);
  EXPECT_VERDICT("OK", a.create_barrier("name: 'b'" + as_members(names)));
  const auto members = in_parallel(size, [&](std::size_t index) {
    return field("lease", either(index).join("name: 'b'" + field("label", names[index]) + long_ttl)->lease());
  });
  auto waiter = a.begin(&Client::arrive, members[0]);
  for (const auto& dropped :
       in_parallel(size - 1, [&](std::size_t index) { return either(index).drop(members[index + 1]); })) {
    ASSERT_EQ(dropped.verdict(), "OK");
  }
  EXPECT_VERDICT("OK", waiter.get());
  EXPECT_EQ(b.get("name: 'b'")->phase(), 1);
}

}  // namespace
}  // namespace convene::test
