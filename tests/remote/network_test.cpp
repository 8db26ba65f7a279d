// Mutual TLS, on loopback and between two network namespaces.

#include <fcntl.h>
#include <sched.h>

#include <convene/convene.hpp>
#include <thread>

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

/// Puts this thread, and what it starts, into a new network namespace, which ends with its last user.
class Host {
 public:
  Host() {
    if (unshare(CLONE_NEWNET) != 0) throw std::system_error(errno, std::generic_category(), "unshare");
    descriptor_ = current();
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() {
    setns(previous_, CLONE_NEWNET);
    close(previous_);
    close(descriptor_);
  }

  [[nodiscard]] std::function<void()> enter() const {
    return [this] {
      if (setns(descriptor_, CLONE_NEWNET) != 0) die();
    };
  }
  [[nodiscard]] std::string path() const {
    return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(descriptor_);
  }

 private:
  static int current() { return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC); }

  int previous_ = current();
  int descriptor_ = -1;
};

// The test and the daemon are at 10.0.0.1, and the peers at 10.0.0.2.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    try {
      far.emplace();
    } catch (const std::system_error& error) {
      GTEST_SKIP() << "needs network namespaces: " << error.what();
    }
    near.emplace();
    must_run({"ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", far->path()});
    must_run({"ip", "address", "add", "10.0.0.1/24", "dev", "near"});
    must_run({"ip", "address", "add", "10.0.0.2/24", "dev", "far"}, far->enter());
    must_run({"ip", "link", "set", "far", "up"}, far->enter());
    set_link("up");
    const remote::Tls files = make_certificates(certificates.path());
    server.emplace(listen_with_tls("10.0.0.1", files));
    options = server->options;
    options.address = server->daemon.tcp_address();
    options.tls = files;
  }

  static void set_link(const std::string& state) { must_run({"ip", "link", "set", "near", state}); }

  std::optional<Host> far;
  std::optional<Host> near;
  TempDir certificates;
  std::optional<Server> server;
  remote::Options options;
};

TEST_F(TwoHosts, ACutShorterThanTheLeaseIsNotADeath) {
  const auto group = WaitGroup::create("group", 1);
  Peer worker("hold", "group", "worker", options, far->enter());
  Peer waiter("wait", "group", "", options, far->enter());
  ASSERT_TRUE(worker.says("holding"));
  ASSERT_TRUE(eventually([&] { return group.status().waiters == 1; }));
  set_link("down");
  worker.finish();
  EXPECT_FALSE(group.wait_for(1s));
  set_link("up");
  EXPECT_TRUE(group.wait_for(patience));
  EXPECT_TRUE(worker.says("ok"));
  EXPECT_TRUE(waiter.says("ok"));
}

TEST_F(TwoHosts, ACutLongerThanTheLeaseIsADeathThatBothEndsNotice) {
  const auto group = WaitGroup::create("group", 1);
  remote::Options brief = with_ttl(options, short_ttl);
  Peer worker("hold", "group", "worker", brief, far->enter());
  Peer patient("wait", "group", "", brief, far->enter());
  brief.retry_for = 0s;
  Peer impatient("wait", "group", "", brief, far->enter());
  ASSERT_TRUE(worker.says("holding"));
  ASSERT_TRUE(eventually([&] { return remote::status("group", server->options).waiters == 2; }));
  set_link("down");
  EXPECT_THAT(failures_of([&] { group.wait_for(patience); }),
              testing::ElementsAre(lost_lease("worker", "10.0.0.2")));
  EXPECT_TRUE(worker.says("lost"));
  EXPECT_TRUE(impatient.says("unavailable"));
  set_link("up");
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
  EXPECT_ERRC(unavailable, create({}, 0s));
  EXPECT_ERRC(unavailable, create({.authority = good.authority}, 0s));
  EXPECT_ERRC(unavailable, create({foreign.certificate, foreign.key, good.authority}, 0s));
  EXPECT_ERRC(unavailable, create({good.certificate, good.key, foreign.authority}, 0s));
  EXPECT_TRUE(remote::list(server.options).empty());
  create(good, patience);
  EXPECT_EQ(remote::list(server.options).size(), 1U);
}

}  // namespace
}  // namespace convene::test
