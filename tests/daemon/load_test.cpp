// Large objects, crowds of callers and a full tmpfs. How long they take is for the benchmark.

#include <grpcpp/generic/generic_stub.h>
#include <sched.h>
#include <sys/mount.h>

#include <deque>
#include <fstream>

#include "tests/daemon/fixture.hpp"

namespace convene::test {
namespace {

class DaemonLoad : public Served {
 protected:
  // A group with that many holders, each with a label of the greatest length.
  std::vector<Task> crowd(const WaitGroup& group, int holders) {
    std::vector<Task> tasks;
    tasks.reserve(static_cast<std::size_t>(holders));
    for (int holder = 0; holder < holders; ++holder)
      tasks.push_back(group.start(std::string(max_label_bytes, 'x')));
    return tasks;
  }
};

TEST_F(DaemonLoad, AnswersThatNobodyReadsAreRefusedPastTheirLimitAndHoldUpNoOthers) {
  const std::vector<Task> tasks = crowd(WaitGroup::create("big"), 16'384);
  client.create("name: 'small'");
  grpc::ChannelArguments narrow;
  narrow.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  grpc::GenericStub stub(Client(daemon.address(), narrow).channel);
  v1::GetObjectRequest request;
  request.set_name("big");
  const grpc::Slice bytes(request.SerializeAsString());

  // As a stream that never asks for its answer.
  struct Unread {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  };
  grpc::CompletionQueue queue;
  const auto complete = [&] {
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
  };
  std::deque<Unread> calls;
  std::string verdict = "OK";
  while (verdict == "OK" && calls.size() < 200) {
    Unread& call = calls.emplace_back();
    call.stream = stub.PrepareCall(&call.context, "/convene.v1.ObjectService/GetObject", &queue);
    call.stream->StartCall(&call);
    complete();
    call.stream->WriteLast({&bytes, 1}, {}, &call);
    complete();
    verdict = client.get("name: 'big'").verdict();
  }
  EXPECT_EQ(verdict, "limit_reached");
  EXPECT_VERDICT("OK", client.get("name: 'small'"));
  for (Unread& call : calls) call.context.TryCancel();
  EXPECT_TRUE(eventually([&] { return client.get("name: 'big'").status.ok(); }));
}

TEST_F(DaemonLoad, ClearingALargeGroupReturnsADeathThatNobodyHasLookedFor) {
  const auto group = WaitGroup::create("g");
  const std::vector<Task> tasks = crowd(group, 1000);
  Child victim = hold_task("g", "victim");
  victim.kill();
  EXPECT_EQ(client.clear("name: 'g'")->failures().at(0).label(), "victim");
}

TEST_F(DaemonLoad, ALargeRenewalNamesEveryLeaseThatRanOutAndEachIsLostOnce) {
  constexpr int count = 2000;
  client.create("name: 'g'");
  const std::string alive = field("leases", client.start("name: 'g' ttl { seconds: 600 }")->lease());
  std::string renewal;
  for (int lease = 0; lease < count; ++lease) {
    renewal += field("leases", client.start("name: 'g' ttl { nanos: 1 }")->lease()) + alive;
  }
  EXPECT_EQ(client.renew(renewal)->expired_size(), count);
  EXPECT_EQ(client.get("name: 'g'")->failure_count(), count);
}

TEST(DaemonOnAFullTmpfs, CallersCanStillWaitFinishAndRemove) {
  SKIP_UNLESS_ROOT();
  const TempDir directory;
  // A thread may have mounts of its own. The daemon inherits them, and is reached over TCP.
  std::async(std::launch::async, [&] {
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount("tmpfs", directory.path().c_str(), "tmpfs", 0, "size=4m,mode=700"), 0);
    Daemon daemon(directory.path(), {"--listen", "127.0.0.1:0", "--insecure"});
    Client client(daemon.tcp_address());
    client.create("name: 'done'");
    client.create("name: 'g' count: 1");
    std::ofstream(directory / ".filler") << std::string(4 << 20, 'x');
    std::vector<std::string> leases;
    for (int task = 0; task < 100; ++task) {  // Until no slot is left, not even for a waiter.
      const auto started = client.start("name: 'g' ttl { seconds: 600 }");
      if (started.status.ok()) leases.push_back(started->lease());
    }
    EXPECT_THAT(leases.size(), testing::AllOf(testing::Gt(0), testing::Lt(100)));
    int calls = 0;
    while (calls < 50'000 && client.add("name: 'g'" + field("request_id", std::to_string(calls))).status.ok())
      ++calls;
    EXPECT_VERDICT("no_space", client.add("name: 'g' request_id: 'a'"));

    EXPECT_VERDICT("OK", client.wait("name: 'done' request_id: 'w'"));
    EXPECT_VERDICT("timeout", client.wait("name: 'g' request_id: 'w' timeout {}"));
    auto resumed = client.begin_wait("name: 'g' request_id: 'w'");
    for (const std::string& lease : leases) EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
    WaitGroup::open("g").done();
    EXPECT_VERDICT("OK", resumed.get());
    EXPECT_VERDICT("OK", client.remove("name: 'g' request_id: 'r'"));
  }).get();
}

}  // namespace
}  // namespace convene::test
