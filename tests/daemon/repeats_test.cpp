// Repeats that meet restarts, new groups, a full directory, or a daemon that cannot serve.

#include <grpcpp/server_builder.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

constexpr const char* uuid = "3f2b8c1e-7a4d-4e9b-a5c6-0d1e2f3a4b5c";

class DaemonRepeats : public Served {
 protected:
  void make_again(int count) {
    remove("g");
    client.create("name: 'g' count: " + std::to_string(count));
  }
};

TEST_F(DaemonRepeats, QuickRestartsDoNotAgeAReceipt) {
  client.create("name: 'g' count: 5");
  EXPECT_EQ(client.done("name: 'g' request_id: 'id'")->count(), 4);
  for (int restarts = 0; restarts < 80; ++restarts) restart();
  EXPECT_EQ(client.done("name: 'g' request_id: 'id'")->count(), 4);
}

TEST_F(DaemonRepeats, OnlyARandomUuidIsRememberedWhenTheNameIsMadeAgain) {
  const std::vector<std::pair<std::string, bool>> ids{
      {uuid, true},
      {"0194F0A2-5B3C-7D4E-BF60-718293A4B5C6", true},
      {"3f2b8c1e-7a4d-5e9b-a5c6-0d1e2f3a4b5c", false},  // Derived from a name.
      {"3f2b8c1e-7a4d-4e9b-05c6-0d1e2f3a4b5c", false},  // Another variant.
      {"3f2b8c1e7a4d4e9ba5c60d1e2f3a4b5c", false},
      {std::string(uuid) + "0", false},
      {"step 1", false}};
  client.create("name: 'g'");
  for (const auto& [id, remembered] : ids) {
    SCOPED_TRACE(id);
    make_again(1);
    EXPECT_VERDICT("OK", client.done("name: 'g'" + field("request_id", id)));
    make_again(5);
    EXPECT_EQ(client.done("name: 'g'" + field("request_id", id))->count(), remembered ? 0 : 4);
    EXPECT_EQ(status("g").count, remembered ? 5 : 4);
  }
  EXPECT_VERDICT("invalid_argument", client.add("name: 'g' delta: 2" + field("request_id", uuid)));
}

TEST_F(DaemonRepeats, APendingWaitIsNotReleasedByTheNextGroupOfItsName) {
  client.create("name: 'g' count: 1");
  const std::string unique = "name: 'g'" + field("request_id", uuid);
  const std::string fixed = "name: 'g' request_id: 'w'";
  for (const std::string& wait : {unique, fixed}) EXPECT_VERDICT("timeout", client.wait(wait + "timeout {}"));
  make_again(0);
  EXPECT_VERDICT("removed", client.wait(unique));
  EXPECT_VERDICT("OK", client.wait(fixed));
}

TEST_F(DaemonRepeats, AFailedWaitStaysFailedWhateverTakesItsName) {
  client.create("name: 'g'");
  client.finish(field("lease", client.start("name: 'g'")->lease()) + "error: 'broke'");
  const std::string wait = "name: 'g'" + field("request_id", uuid);
  EXPECT_VERDICT("task_failed", client.wait(wait));
  make_again(0);
  EXPECT_VERDICT("task_failed", client.wait(wait));
  remove("g");
  const auto mutex = Mutex::create("g");
  EXPECT_VERDICT("task_failed", client.wait(wait));
}

TEST(DaemonWithoutRoom, ItRefusesNewReceiptsButLetsTasksFinish) {
  const TempDir directory;
  Daemon daemon(directory.path(), {}, [] {
    const rlimit size{2300 << 10, 2300 << 10};
    setrlimit(RLIMIT_FSIZE, &size);
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  });
  Client client(daemon.address());
  const auto group = WaitGroup::create("g");
  std::vector<std::string> leases(5);
  for (std::string& lease : leases) lease = client.start("name: 'g' ttl { seconds: 600 }")->lease();
  int calls = 0;
  while (calls < 50'000 && client.add("name: 'g'" + field("request_id", std::to_string(calls))).status.ok())
    ++calls;
  EXPECT_THAT(calls, testing::AllOf(testing::Gt(0), testing::Lt(50'000)));
  for (const std::string& lease : leases) EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
  EXPECT_TRUE(group.wait_for(0s));
}

// As a daemon does whose etcd has no quorum.
class SlowToRefuse final : public v1::WaitGroupService::Service {
  grpc::Status Add(grpc::ServerContext* /*context*/, const v1::AddRequest* /*request*/,
                   v1::AddResponse* /*response*/) override {
    return grpc::Status::OK;
  }
  grpc::Status Wait(grpc::ServerContext* /*context*/, const v1::WaitRequest* /*request*/,
                    v1::WaitResponse* /*response*/) override {
    std::this_thread::sleep_for(300ms);
    return wire::to_status(Error(Errc::unavailable, "no quorum"));
  }
};

TEST(SlowRefusals, AClientsWaitGivesUpThoughEachOutlastsItsTimeToRetry) {
  const TempDir directory;
  const std::string address = "unix:" + (directory / ".slow").string();
  SlowToRefuse service;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort(address, grpc::InsecureServerCredentials())
                          .RegisterService(&service)
                          .BuildAndStart();
  Program waiter({REMOTE_PEER_PATH, "wait", "g", "", address, "10000000000", "200000000", "", "", ""});
  EXPECT_TRUE(eventually([&] { return !waiter.process().running(); }));
  EXPECT_THAT(waiter.out(), testing::AllOf(testing::StartsWith("unavailable"), HasSubstr("no quorum")));
}

}  // namespace
}  // namespace convene::test
