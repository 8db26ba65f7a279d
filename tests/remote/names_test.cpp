// Daemons that are known by a host's name.

#include <sched.h>
#include <sys/mount.h>

#include <convene/convene.hpp>

#include "tests/remote/fixture.hpp"

namespace convene::test {
namespace {

// The peers look names up in a hosts file of the test's, and nowhere else.
class HostNames : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_ROOT();
    write_file(files / "nsswitch.conf", "hosts: files\n");
    write_file(files / "hosts", "");
  }

  Peer worker_at(const std::string& host, std::chrono::seconds retry_for) {
    const std::string& bound = server.daemon.tcp_address();
    const remote::Options options{
        .address = host + bound.substr(bound.find(':')), .tls = tls, .ttl = patience, .retry_for = retry_for};
    return {"hold", "group", "worker", options, [this] {
              bool ready = unshare(CLONE_NEWNS) == 0 &&
                           mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
              for (const std::string name : {"nsswitch.conf", "hosts"}) {
                ready = ready && mount((files / name).c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND,
                                       nullptr) == 0;
              }
              if (!ready) die();
            }};
  }

  TempDir files;
  remote::Tls tls = make_certificates(files.path());
  Server server{listen_with_tls("127.0.0.1", tls)};
  WaitGroup group = WaitGroup::create("group", 1);
};

TEST_F(HostNames, OneThatAppearsLateAndThenMovesIsFollowed) {
  Peer worker = worker_at("daemon.test", patience);
  EXPECT_TRUE(worker_at("daemon.test", 1s).says("cannot look up the host"));
  write_file(files / "hosts", "127.0.0.2 daemon.test\n");
  EXPECT_TRUE(worker_at("daemon.test", 1s).says("start convened"));
  write_file(files / "hosts", "::1 daemon.test\n127.0.0.1 daemon.test\n");
  EXPECT_TRUE(worker.says("holding"));
}

TEST_F(HostNames, TheCertificateMustHaveTheNameAndNotOnlyItsAddress) {
  write_file(files / "hosts", "127.0.0.1 other.test\n");
  EXPECT_TRUE(worker_at("other.test", 0s).says("the daemon's certificate was refused"));
  EXPECT_EQ(group.status().unclaimed, 1);
}

}  // namespace
}  // namespace convene::test
