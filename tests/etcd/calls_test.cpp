// What two daemons on one etcd promise, call by call.

#include <thread>

#include "tests/etcd/fixture.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

using namespace std::string_literals;

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

using EtcdCalls = TwoDaemons;

TEST_F(EtcdCalls, ARepeatSentToAnotherDaemonGetsTheFirstAnswer) {
  const std::string name = a.create("count: 5 request_id: 'make'")->name();
  EXPECT_EQ(b.create("count: 5 request_id: 'make'")->name(), name);
  const std::string group = field("name", name);
  EXPECT_EQ(a.done(group + "request_id: 'done'")->count(), 4);
  const std::string lease = a.claim(group + "ttl {seconds: 600} request_id: 'claim'")->lease();
  EXPECT_EQ(b.claim(group + "ttl {seconds: 600} request_id: 'claim'")->lease(), lease);
  for (Client* client : {&b, &a})
    EXPECT_VERDICT("OK", client->finish(field("lease", lease) + "error: 'why'"));
  for (Client* client : {&b, &a}) EXPECT_EQ(client->clear(group + "request_id: 'clear'")->failures_size(), 1);
  EXPECT_EQ(b.done(group + "request_id: 'done'")->count(), 4);
  EXPECT_VERDICT("invalid_argument", b.add(group + "delta: 7 request_id: 'done'"));
  EXPECT_EQ(b.get(group)->count(), 3);

  EXPECT_VERDICT("OK", a.remove(group + "request_id: 'remove'"));
  EXPECT_VERDICT("OK", a.create(group));
  EXPECT_VERDICT("OK", b.remove(group + "request_id: 'remove'"));
  EXPECT_VERDICT("negative_count", b.done(group + "request_id: 'done'"));
  EXPECT_EQ(a.add(group + "delta: 1")->count(), 1);
  EXPECT_EQ(b.done(group + "request_id: 'done'")->count(), 0);
}

TEST_F(EtcdCalls, ARepeatWithARandomUuidSparesTheNextGroupOfThatName) {
  const std::string done = "name: 'g' request_id: '3f2b8c1e-7a54-4d09-9b6e-5c0d1a2e4f78'";
  a.create("name: 'g' count: 3");
  EXPECT_EQ(a.done(done)->count(), 2);
  b.remove("name: 'g'");
  b.create("name: 'g' count: 1");
  EXPECT_EQ(b.done(done)->count(), 2);
  EXPECT_EQ(b.get("name: 'g'")->count(), 1);
}

TEST_F(EtcdCalls, CallsThatRaceThroughBothDaemonsTakeEffectOnceAndShareTransactions) {
  constexpr std::size_t pairs = 16;
  constexpr std::size_t calls = 25;
  a.create("name: 'g'");
  const std::int64_t before = cluster.revision();
  std::vector<std::vector<std::int64_t>> counts(2 * pairs);
  {
    std::vector<std::jthread> callers;
    for (std::size_t caller = 0; caller < counts.size(); ++caller) {
      callers.emplace_back([&, caller] {
        for (std::size_t call = 0; call < calls; ++call) {
          const std::string id = field("request_id", std::to_string(caller / 2 * calls + call));
          counts[caller].push_back((caller % 2 == 0 ? a : b).add("name: 'g' delta: 1" + id)->count());
        }
      });
    }
  }
  std::set<std::int64_t> distinct;
  for (std::size_t pair = 0; pair < pairs; ++pair) {
    EXPECT_EQ(counts[2 * pair], counts[2 * pair + 1]);
    distinct.insert(counts[2 * pair].begin(), counts[2 * pair].end());
  }
  EXPECT_EQ(distinct.size(), pairs * calls);
  EXPECT_EQ(a.get("name: 'g'")->count(), pairs * calls);
  EXPECT_LT(cluster.revision() - before, 2 * pairs * calls);
}

TEST_F(EtcdCalls, ATransactionWhoseAnswerIsLostTakesEffectOnce) {
  Link link(one.directory / "link", cluster.socket(0));
  const EtcdDaemon behind("unix:" + link.address());
  Client client(behind.daemon.address());
  b.create("name: 'g' count: 100");
  // Returns the answer to a Done that etcd applied unheard, after others have taken `meanwhile` more.
  const auto lose_answer = [&](const std::string& request, int meanwhile) {
    // This leaves the daemon with the group in its cache and, if needed, a lease for receipts.
    const std::int64_t before = client.add("name: 'g'" + field("request_id", request + request))->count();
    link.drop_answers();
    auto answer = std::async(std::launch::async,
                             [&] { return client.done("name: 'g'" + field("request_id", request)); });
    EXPECT_TRUE(eventually([&] { return b.get("name: 'g'")->count() == before - 1; }));
    if (meanwhile != 0) b.add("name: 'g' delta: " + std::to_string(-meanwhile));
    link.cut();
    link.restore();
    return answer.get();
  };
  EXPECT_EQ(lose_answer("id", 10)->count(), 99);
  EXPECT_EQ(lose_answer("", 0)->count(), 88);
  const auto in_doubt = lose_answer("", 10);
  EXPECT_VERDICT("unavailable", in_doubt);
  EXPECT_THAT(in_doubt.status.error_message(), HasSubstr("may or may not have taken effect"));
  EXPECT_EQ(client.get("name: 'g'")->count(), 77);
}

TEST_F(EtcdCalls, LostTasksAreRecordedOnceThoughEveryDaemonSeesThem) {
  constexpr std::size_t tasks = 70;
  a.create("name: 'g'");
  const std::string held = a.start("name: 'g' ttl {seconds: 600}")->lease();
  std::string renewal = field("leases", held);
  std::vector<std::string> leases;
  for (std::size_t task = 0; task < tasks; ++task) {
    const auto started = a.start("name: 'g' label: 'silent' ttl {nanos: 1}");
    EXPECT_EQ(started->ttl().seconds(), 2);
    renewal += field("leases", leases.emplace_back(started->lease()));
  }
  ASSERT_TRUE(
      eventually([&] { return occurrences(one.daemon.log() + other.daemon.log(), "silent") >= tasks; }));
  EXPECT_VERDICT("lease_expired", b.finish(field("lease", leases[0])));
  EXPECT_THAT(b.renew(renewal)->expired(), testing::ElementsAreArray(leases));
  const auto status = b.get("name: 'g'");
  EXPECT_EQ(status->count(), 1);
  EXPECT_EQ(status->failure_count(), tasks);
  EXPECT_EQ(occurrences(one.daemon.log() + other.daemon.log(), "silent"), tasks);
  for (const char* text :
       {"", "etcd/1/g", "etcd/000000000000000z/g", "etcd/0000000000000001/../g", "1/2/3/g"}) {
    EXPECT_VERDICT("invalid_argument", b.finish(field("lease", text))) << text;
  }
}

TEST_F(EtcdCalls, ADaemonThatStartsFindsWhatRanOutWhileNoneWasRunning) {
  other.daemon.kill();
  a.create("name: 'g'");
  a.start("name: 'g' label: 'silent' ttl {seconds: 2}");
  a.create("name: 'brief' linger {}");
  one.daemon.kill();
  const auto has_lease_key = [&](const std::string& prefix) { return cluster.under(prefix).count() == 2; };
  ASSERT_TRUE(eventually([&] {
    return !has_lease_key("/convene/held/tasks/") && !has_lease_key("/convene/held/timers/brief/");
  }));
  other.daemon.start();
  b = Client(other.daemon.address());
  EXPECT_THAT(b.wait("name: 'g'").status.error_message(), HasSubstr("silent"));
  EXPECT_TRUE(expires("brief"));
}

TEST_F(EtcdCalls, AWaitResumesInAnotherDaemonAndLearnsHowItsOwnRoundEnded) {
  b.create("name: 'g' count: 1");
  auto broken = a.begin_wait("name: 'g' request_id: 'wait'");
  ASSERT_TRUE(has_waiters("g", 1));
  one.daemon.kill();
  EXPECT_FALSE(broken.get().status.ok());
  b.done("name: 'g'");
  b.finish(field("lease", b.start("name: 'g'")->lease()) + "error: 'in the next round'");
  b.add("name: 'g' delta: 1");
  EXPECT_VERDICT("OK", b.wait("name: 'g' request_id: 'wait'"));
  EXPECT_VERDICT("task_failed", b.wait("name: 'g' request_id: 'new'"));
  b.remove("name: 'g'");
  EXPECT_VERDICT("OK", b.wait("name: 'g' request_id: 'wait'"));
}

TEST_F(EtcdCalls, WaitersShareOneWatchAndAreReleasedThoughTheGroupIsRemovedAtOnce) {
  constexpr int count = 200;  // More than fit one transaction.
  const auto has_watches = [&](double watches) {
    return eventually([&] { return cluster.metric(0, "etcd_debugging_mvcc_watcher_total") == watches; });
  };
  ASSERT_TRUE(has_watches(2));  // Each daemon has one for leases that run out.
  b.create("name: 'g' count: 1");
  std::vector<std::future<Answer<v1::WaitResponse>>> waiters;
  waiters.reserve(count);
  for (int waiter = 0; waiter < count; ++waiter) {
    waiters.push_back(
        (waiter % 2 == 0 ? a : b).begin_wait("name: 'g'" + field("request_id", std::to_string(waiter))));
  }
  EXPECT_TRUE(has_waiters("g", count));
  EXPECT_TRUE(has_watches(4));
  a.done("name: 'g'");
  b.remove("name: 'g'");
  for (auto& waiter : waiters) EXPECT_VERDICT("OK", waiter.get());
}

TEST_F(EtcdCalls, AGroupExpiresOnlyOnceUnusedAndLeavesOnlyKeysThatRunOut) {
  a.create("name: 'waited' count: 1 linger {seconds: 2}");
  auto waiter = a.begin_wait("name: 'waited' request_id: 'wait'");
  ASSERT_TRUE(has_waiters("waited", 1));
  const auto ticket_lease = [&] {
    return cluster.under("/convene/receipts/waited/wait").kvs().at(0).lease();
  };
  const std::int64_t renewed_lease = ticket_lease();
  a.create("name: 'leased' linger {seconds: 2}");
  const std::string lease = a.start("name: 'leased' ttl {seconds: 600}")->lease();
  a.create("name: 'removed'");
  a.start("name: 'removed' ttl {seconds: 600} request_id: 'start'");
  b.remove("name: 'removed'");
  a.create("name: 'called' linger {seconds: 2}");
  const auto made = std::chrono::steady_clock::now();
  a.create("name: 'unused' linger {seconds: 4}");
  EXPECT_TRUE(eventually([&] {
    EXPECT_VERDICT("OK", b.add("name: 'called'"));
    std::this_thread::sleep_for(50ms);  // Only to keep the history short.
    return b.get("name: 'unused'").verdict() == "not_found";
  }));
  EXPECT_GE(std::chrono::steady_clock::now() - made, 4s);

  EXPECT_VERDICT("OK", b.finish(field("lease", lease)));
  EXPECT_VERDICT("OK", b.done("name: 'waited'"));
  EXPECT_VERDICT("OK", waiter.get());
  for (const char* name : {"waited", "leased", "called"}) EXPECT_TRUE(expires(name)) << name;
  EXPECT_NE(ticket_lease(), renewed_lease);
  const etcdserverpb::RangeResponse left = cluster.under("/convene/");
  for (const auto& entry : left.kvs()) {
    EXPECT_THAT(entry.key(), testing::ContainsRegex("^/convene/(receipts|finished|turns)/"));
    EXPECT_NE(entry.lease(), 0) << entry.key();
  }
}

TEST_F(EtcdCalls, TheFirstFormatIsReadAndOthersAreRefusedAndLeftAlone) {
  // Format 1, id 7, version 3, 5 units unclaimed, and one failure on record: "a" was lost, "b".
  cluster.put(
      "/convene/groups/old",
      "\x08\x01\x11\x07\0\0\0\0\0\0\0\x20\x03\x30\x05\x40\x01\x52\x0a\x08\x01\x12\x01\x61\x1a\x01\x62\x20\x01"s);
  cluster.put("/convene/groups/new", "\x08\x04");
  cluster.put("/convene/groups/foreign", "not ours");
  EXPECT_EQ(a.done("name: 'old'")->count(), 4);
  EXPECT_EQ(a.clear("name: 'old'")->failures().at(0).ShortDebugString(),
            R"(label: "a" reason: "b" lost: true)");
  for (const auto& [name, expected] : {std::pair{"new", "incompatible"}, {"foreign", "corrupt"}}) {
    EXPECT_VERDICT(expected, a.get(field("name", name)));
    EXPECT_VERDICT(expected, a.wait(field("name", name)));
    EXPECT_VERDICT(expected, a.create(field("name", name)));
    EXPECT_VERDICT(expected, a.remove(field("name", name)));
  }
  EXPECT_EQ(a.list("")->objects_size(), 1);
  EXPECT_EQ(cluster.under("/convene/groups/").count(), 3);
}

TEST_F(EtcdCalls, APrefixHasItsOwnGroupsAndItsOwnLimit) {
  const EtcdDaemon apart(cluster.endpoints(), {"--etcd-prefix", "/apart", "--max-objects", "1"});
  Client client(apart.daemon.address());
  EXPECT_VERDICT("OK", a.create("name: 'g' count: 1"));
  EXPECT_VERDICT("OK", client.create("name: 'g' count: 2"));
  EXPECT_EQ(b.get("name: 'g'")->count(), 1);
  EXPECT_EQ(cluster.under("/apart/groups/").count(), 1);
  EXPECT_VERDICT("limit_reached", client.create("name: 'second'"));
  EXPECT_VERDICT("OK", client.remove("name: 'g'"));
  EXPECT_VERDICT("OK", client.create("name: 'second'"));
  EXPECT_EQ(apart.daemon.log().find("warning"), std::string::npos) << apart.daemon.log();
}

TEST(EtcdOptions, AMalformedEndpointIsRefusedWithItsCause) {
  const TempDir directory;
  for (const char* endpoint :
       {"127.0.0.1", "127.0.0.1:x", ":2379", "127.0.0.1:70000", "ftp://127.0.0.1:2379"}) {
    const Outcome outcome = run({daemon_program(), "--dir", directory.path(), "--etcd", endpoint});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, testing::AllOf(HasSubstr(endpoint), HasSubstr("HOST:PORT")));
  }
}

TEST(EtcdTls, TheDaemonAndEtcdCheckEachOthersCertificates) {
  const TempDir ours;
  const TempDir theirs;
  const Certificates good = make_certificates(ours.path(), own_loopback());
  const Certificates foreign = make_certificates(theirs.path(), own_loopback());
  const Cluster cluster({.members = {{}},
                         .tls_arguments = {"--cert-file", good.certificate, "--key-file", good.key,
                                           "--trusted-ca-file", good.authority, "--client-cert-auth"}});
  const auto create_with = [&](const Certificates& own, const Certificates& trusted,
                               std::chrono::seconds deadline) {
    const EtcdDaemon daemon("https://" + cluster.endpoints(), {"--etcd-cert", own.certificate, "--etcd-key",
                                                               own.key, "--etcd-ca", trusted.authority});
    Client client(daemon.daemon.address());
    client.deadline = deadline;
    return client.create("").status.ok();
  };
  EXPECT_TRUE(create_with(good, good, patience));
  EXPECT_FALSE(create_with(foreign, good, 1s));
  EXPECT_FALSE(create_with(good, foreign, 1s));
  EXPECT_EQ(cluster.under("/convene/groups/").count(), 1);
}

TEST(EtcdTls, ACertificateForAnotherHostIsRefusedAndSighupReadsANewAuthority) {
  const TempDir ours;
  const TempDir theirs;
  const Certificates good = make_certificates(ours.path(), own_loopback());
  const Certificates misnamed = make_certificates(theirs.path(), "127.0.0.2");
  std::optional<Cluster> cluster;
  const auto serve_with = [&](const Certificates& files) {
    cluster.emplace(ClusterOptions{
        .members = {{}}, .tls_arguments = {"--cert-file", files.certificate, "--key-file", files.key}});
  };
  serve_with(misnamed);
  EtcdDaemon daemon(cluster->endpoints(), {"--etcd-ca", misnamed.authority});
  Client client(daemon.daemon.address());
  client.deadline = 1s;
  EXPECT_FALSE(client.create("").status.ok());
  serve_with(good);
  copy_file(good.authority, misnamed.authority, std::filesystem::copy_options::overwrite_existing);
  daemon.daemon.process().signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return client.create("").status.ok(); }));
}

}  // namespace
}  // namespace convene::test
