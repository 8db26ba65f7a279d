// An etcd that answers, but does not serve: its troubles show as `unavailable`, in health and in the log.

#include <grpc/health/v1/health.grpc.pb.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sched.h>
#include <sys/mount.h>

#include "tests/daemon/fixture.hpp"
#include "tests/etcd/cluster.hpp"

namespace convene::test {
namespace {

bool is_serving(const Client& client) {
  namespace health = grpc::health::v1;
  grpc::ClientContext context;
  health::HealthCheckResponse response;
  return health::Health::Stub(client.channel).Check(&context, {}, &response).ok() &&
         response.status() == health::HealthCheckResponse::SERVING;
}

bool logs(const EtcdDaemon& daemon, const std::string& text) {
  return eventually([&] { return daemon.daemon.log().find(text) != std::string::npos; });
}

// Sets or clears the alarm that etcd raises at its quota.
void set_quota_alarm(const Cluster& cluster, bool raised) {
  etcdserverpb::AlarmRequest request;
  request.set_action(raised ? etcdserverpb::AlarmRequest::ACTIVATE : etcdserverpb::AlarmRequest::DEACTIVATE);
  request.set_member(1);
  request.set_alarm(etcdserverpb::AlarmRequest::NOSPACE);
  grpc::ClientContext context;
  etcdserverpb::AlarmResponse response;
  ASSERT_TRUE(etcdserverpb::Maintenance::Stub(own_channel(cluster.endpoint(0)))
                  .Alarm(&context, request, &response)
                  .ok());
}

// A member that gives every transaction the same error.
class RefusingMember : etcdserverpb::KV::Service {
 public:
  RefusingMember(const std::string& address, grpc::Status status) : status_(std::move(status)) {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(address, grpc::InsecureServerCredentials())
                  .RegisterService(this)
                  .BuildAndStart();
  }

 private:
  grpc::Status Txn(grpc::ServerContext* /*context*/, const etcdserverpb::TxnRequest* /*request*/,
                   etcdserverpb::TxnResponse* /*response*/) override {
    return status_;
  }

  grpc::Status status_;
  std::unique_ptr<grpc::Server> server_;
};

class EtcdTroubles : public testing::Test {
 protected:
  Cluster cluster{{.members = {{}}}};
};

TEST_F(EtcdTroubles, AtItsQuotaWaitersAreToldAndALivingTaskKeepsItsLease) {
  const EtcdDaemon daemon(cluster.endpoints());
  Client client(daemon.daemon.address());
  client.create("name: 'g'");
  const std::string living = client.start("name: 'g' ttl {seconds: 600}")->lease();
  auto waiter = client.begin_wait("name: 'g' fail_fast: true request_id: 'wait'");
  ASSERT_TRUE(eventually([&] { return client.get("name: 'g'")->waiters() == 1; }));
  client.start("name: 'g' label: 'silent' ttl {seconds: 3}");
  set_quota_alarm(cluster, true);

  const auto told = waiter.get();
  EXPECT_VERDICT("unavailable", told);
  EXPECT_THAT(told.status.error_message(), HasSubstr("space exceeded"));
  EXPECT_FALSE(is_serving(client));
  EXPECT_TRUE(logs(daemon, "disarm its alarm"));
  EXPECT_VERDICT("unavailable", client.add("name: 'g' delta: 1"));
  const auto renewed = client.renew(field("leases", living));
  EXPECT_VERDICT("OK", renewed);
  EXPECT_EQ(renewed->expired_size(), 0);

  set_quota_alarm(cluster, false);
  EXPECT_TRUE(eventually([&] { return is_serving(client); }));
  EXPECT_TRUE(logs(daemon, "etcd serves again"));
  EXPECT_THAT(client.wait("name: 'g' fail_fast: true request_id: 'wait'").status.error_message(),
              HasSubstr("silent"));
}

TEST_F(EtcdTroubles, AnIdleDaemonNoticesTheQuotaToo) {
  const EtcdDaemon daemon(cluster.endpoints());
  const Client client(daemon.daemon.address());
  ASSERT_TRUE(eventually([&] { return is_serving(client); }));
  const std::int64_t revision = cluster.revision();
  set_quota_alarm(cluster, true);
  EXPECT_TRUE(eventually([&] { return !is_serving(client); }));
  EXPECT_EQ(cluster.revision(), revision) << "asking must write nothing";
}

TEST_F(EtcdTroubles, TheDaemonMovesPastALearnerAndALaggingMember) {
  const TempDir sockets;
  const std::string first = "unix:" + (sockets / "learner").string();
  const std::string second = "unix:" + (sockets / "lagging").string();
  const RefusingMember learner(first,
                               {grpc::FAILED_PRECONDITION, "etcdserver: rpc not supported for learner"});
  const RefusingMember lagging(second, {grpc::RESOURCE_EXHAUSTED, "etcdserver: too many requests"});
  const EtcdDaemon daemon(first + ',' + second + ',' + cluster.endpoints());
  Client client(daemon.daemon.address());
  EXPECT_VERDICT("OK", client.create("name: 'g' request_id: 'create'"));
  EXPECT_TRUE(logs(daemon, "not supported for learner"));
  EXPECT_TRUE(eventually([&] { return is_serving(client); }));
}

TEST_F(EtcdTroubles, AMembersNameIsFollowedWhenItAppearsLateAndMoves) {
  SKIP_UNLESS_ROOT();
  const TempDir files;
  const TempDir directory;
  write_file(files / "nsswitch.conf", "hosts: files\n");
  write_file(files / "hosts", "127.0.0.1 localhost\n");
  const std::string port = cluster.endpoint(0).substr(cluster.endpoint(0).find(':'));
  const Daemon daemon(directory.path(), {"--etcd", "member.test" + port}, [&] {
    if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) die();
    for (const std::string name : {"nsswitch.conf", "hosts"}) {
      if (mount((files / name).c_str(), ("/etc/" + name).c_str(), nullptr, MS_BIND, nullptr) != 0) die();
    }
  });
  Client client(daemon.address());
  client.deadline = 2s;
  EXPECT_FALSE(client.create("").status.ok());
  write_file(files / "hosts", "127.0.0.2 member.test\n");
  EXPECT_FALSE(client.create("").status.ok());
  write_file(files / "hosts", own_loopback() + " member.test\n");
  client.deadline = patience;
  EXPECT_VERDICT("OK", client.create(""));
}

TEST_F(EtcdTroubles, WaitsLeasesAndLossesWorkThroughEtcdsProxy) {
  const std::string address = own_loopback() + ":23780";
  const TempDir data;
  const Program proxy({"etcd", "grpc-proxy", "start", "--endpoints=" + cluster.endpoints(),
                       "--listen-addr=" + address, "--data-dir=" + data.path().string()});
  const EtcdDaemon one(address);
  const EtcdDaemon other(address);
  Client a(one.daemon.address());
  Client b(other.daemon.address());
  ASSERT_TRUE(eventually([&] { return is_serving(a) && is_serving(b); })) << one.daemon.log() << proxy.err();
  std::vector<std::future<Answer<v1::WaitResponse>>> waiters;
  for (const char* name : {"good", "bad"}) {
    a.create(field("name", name) + "count: 1");
    for (Client* client : {&a, &b}) waiters.push_back(client->begin_wait(field("name", name)));
    ASSERT_TRUE(eventually([&] { return a.get(field("name", name))->waiters() == 2; }));
  }
  const std::string lease = a.claim("name: 'good' ttl {seconds: 600}")->lease();
  const auto renewed = b.renew(field("leases", lease));
  EXPECT_VERDICT("OK", renewed);
  EXPECT_EQ(renewed->expired_size(), 0);
  a.claim("name: 'bad' label: 'silent' ttl {seconds: 3}");
  for (const std::size_t index : {2U, 3U}) EXPECT_VERDICT("task_failed", waiters[index].get());
  EXPECT_VERDICT("OK", b.finish(field("lease", lease)));
  for (const std::size_t index : {0U, 1U}) EXPECT_VERDICT("OK", waiters[index].get());
}

}  // namespace
}  // namespace convene::test
