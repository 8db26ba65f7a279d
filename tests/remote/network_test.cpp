// Mutual TLS, on loopback and between two network namespaces.

#include <convene/convene.hpp>
#include <thread>

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

// The test and the daemon are at 10.0.0.1, and the peers at 10.0.0.2.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    try {
      hosts.emplace();
    } catch (const std::system_error& error) {
      GTEST_SKIP() << "needs network namespaces: " << error.what();
    }
    const remote::Tls files = make_certificates(certificates.path());
    server.emplace(listen_with_tls("10.0.0.1", files));
    options = server->options;
    options.address = server->daemon.tcp_address();
    options.tls = files;
  }

  std::optional<LinkedHosts> hosts;
  TempDir certificates;
  std::optional<Server> server;
  remote::Options options;
};

TEST_F(TwoHosts, ACutShorterThanTheLeaseIsNotADeath) {
  const auto group = WaitGroup::create("group", 1);
  Peer worker("hold", "group", "worker", options, hosts->enter_far());
  Peer waiter("wait", "group", "", options, hosts->enter_far());
  ASSERT_TRUE(worker.says("holding"));
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  hosts->set_link("down");
  worker.finish();
  EXPECT_FALSE(group.wait_for(1s));
  hosts->set_link("up");
  EXPECT_TRUE(group.wait_for(patience));
  EXPECT_TRUE(worker.says("ok"));
  EXPECT_TRUE(waiter.says("ok"));
}

TEST_F(TwoHosts, ACutLongerThanTheLeaseIsADeathThatBothEndsNotice) {
  const auto group = WaitGroup::create("group", 1);
  remote::Options brief = with_ttl(options, short_ttl);
  Peer worker("hold", "group", "worker", brief, hosts->enter_far());
  Peer patient("wait", "group", "", brief, hosts->enter_far());
  brief.retry_for = 0s;
  Peer impatient("wait", "group", "", brief, hosts->enter_far());
  ASSERT_TRUE(worker.says("holding"));
  ASSERT_TRUE(eventually([&] { return remote::status("group", server->options).waiters == 2; }));
  hosts->set_link("down");
  EXPECT_THAT(failures_of([&] { static_cast<void>(group.wait_for(patience)); }),
              testing::ElementsAre(lost_lease("worker", "10.0.0.2")));
  EXPECT_TRUE(worker.says("lost"));
  EXPECT_TRUE(impatient.says("unavailable"));
  hosts->set_link("up");
  EXPECT_TRUE(patient.says("task_failed"));
  worker.finish();
  EXPECT_TRUE(worker.says("lease_expired"));
  EXPECT_EQ(group.status().failure_count, 1);
}

TEST(MutualTls, EachEndRefusesAPeerThatTheAuthorityHasNotSigned) {
  const TempDir ours;
  const TempDir theirs;
  const remote::Tls good = make_certificates(ours.path());
  const remote::Tls foreign = make_certificates(theirs.path());
  Server server(listen_with_tls("127.0.0.1", good));
  const auto create = [&](const remote::Tls& files, std::chrono::seconds retry_for) {
    remote::WaitGroup::create("group", 0,
                              {.address = server.daemon.tcp_address(),
                               .tls = files,
                               .insecure = files.authority.empty(),
                               .retry_for = retry_for});
  };
  const auto refused = [&](const remote::Tls& files, std::string_view cause) {
    return throws(Errc::unavailable, [&] { create(files, 0s); }, {cause});
  };
  EXPECT_TRUE(refused({}, "wants TLS"));
  EXPECT_TRUE(refused({.authority = good.authority}, "refuses this client's certificate"));
  EXPECT_TRUE(
      refused({foreign.certificate, foreign.key, good.authority}, "refuses this client's certificate"));
  EXPECT_TRUE(
      refused({good.certificate, good.key, foreign.authority}, "the daemon's certificate was refused"));
  EXPECT_TRUE(remote::list(server.options).empty());
  create(good, patience);
  EXPECT_EQ(remote::list(server.options).size(), 1U);
}

TEST(MutualTls, FilesThatCannotWorkAreRefusedWithTheirCause) {
  const TempDir directory;
  const remote::Tls good = make_certificates(directory.path());
  const std::string locked = directory / "locked.key";
  ASSERT_EQ(run({"openssl", "pkey", "-in", good.key, "-aes128", "-passout", "pass:x", "-out", locked}).status,
            0);
  const auto refused = [](const remote::Tls& files, std::string_view cause) {
    return throws(Errc::invalid_argument, [&] { remote::list({.address = "127.0.0.1:1", .tls = files}); },
                  {cause});
  };
  EXPECT_TRUE(refused({good.certificate, directory / "ca.key", good.authority}, "does not belong"));
  EXPECT_TRUE(refused({good.key, good.certificate, good.authority}, "swapped"));
  EXPECT_TRUE(refused({good.certificate, locked, good.authority}, "passphrase"));
  EXPECT_TRUE(refused({good.certificate, good.key, good.key}, "no certificate"));
}

}  // namespace
}  // namespace convene::test
