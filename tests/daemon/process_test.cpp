#include <arpa/inet.h>
#include <grpc/health/v1/health.grpc.pb.h>
#include <grpcpp/generic/generic_stub.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tests/daemon/fixture.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

using DaemonProcess = Served;

// A connected socket, or -1.
template <class Address>
int dial(const Address& address) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const int connection = socket(generic->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(connection, generic, sizeof address) == 0) return connection;
  close(connection);
  return -1;
}

int dial_socket_in(const TempDir& directory) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  (directory / wire::socket_name).native().copy(address.sun_path, sizeof address.sun_path - 1);
  return dial(address);
}

Outcome run_daemon_in(const TempDir& directory, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {daemon_program(), "--dir", directory.path()});
  return run(arguments);
}

TEST_F(DaemonProcess, ASecondDaemonIsRefusedAndTheFirstCarriesOn) {
  const Outcome second = run_daemon_in(directory, {});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("already running"));
  EXPECT_VERDICT("OK", client.create(""));
}

TEST_F(DaemonProcess, SigtermEndsItDuringAWaitAndLeavesEveryObjectAsItWas) {
  client.create("name: 'g' count: 1");
  const std::string lease = client.claim("name: 'g' ttl { seconds: 600 }")->lease();
  auto wait = client.begin_wait("name: 'g' request_id: 'w'");
  ASSERT_TRUE(has_waiters("g", 1));
  EXPECT_EQ(daemon.terminate(), 0);
  EXPECT_EQ(wait.get().status.error_code(), grpc::UNAVAILABLE);
  EXPECT_FALSE(exists(directory / wire::socket_name));
  EXPECT_EQ(status("g").count, 1);
  restart();
  EXPECT_VERDICT("OK", client.finish(field("lease", lease)));
  EXPECT_VERDICT("OK", client.wait("name: 'g' request_id: 'w'"));
}

TEST_F(DaemonProcess, ItExitsWhenItsSocketIsDeleted) {
  std::filesystem::remove(directory / wire::socket_name);
  EXPECT_EQ(daemon.process().wait(), 1);
  EXPECT_THAT(daemon.log(), HasSubstr("was deleted"));
}

TEST_F(DaemonProcess, HealthAnswersChecksAndWatches) {
  namespace health = grpc::health::v1;
  health::Health::Stub stub(client.channel);
  health::HealthCheckRequest request;
  health::HealthCheckResponse checked;
  health::HealthCheckResponse watched;
  std::array<grpc::ClientContext, 3> contexts;
  EXPECT_TRUE(stub.Check(&contexts[0], request, &checked).ok());
  EXPECT_EQ(checked.status(), health::HealthCheckResponse::SERVING);
  request.set_service("convene.v1.WaitGroupService");
  const auto watch = stub.Watch(&contexts[1], request);
  EXPECT_TRUE(watch->Read(&watched));
  EXPECT_EQ(watched.status(), health::HealthCheckResponse::SERVING);
  contexts[1].TryCancel();
  watch->Finish();
  request.set_service("other");
  EXPECT_EQ(stub.Check(&contexts[2], request, &checked).error_code(), grpc::NOT_FOUND);
}

// One call with a request of raw bytes. Returns the bytes of the answer, or its verdict.
std::string call_raw(const Client& client, const std::string& method, const std::string& bytes) {
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  const grpc::Slice slice(bytes);
  grpc::ByteBuffer response;
  grpc::Status status;
  const auto call = grpc::GenericStub(client.channel)
                        .PrepareUnaryCall(&context, method, grpc::ByteBuffer(&slice, 1), &queue);
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  grpc::Slice whole;
  return response.DumpToSingleSlice(&whole).ok() ? std::string(whole.begin(), whole.end()) : verdict(status);
}

TEST_F(DaemonProcess, ReflectionListsTheServices) {
  const std::string list_services = "\x3a\x01*";
  EXPECT_THAT(
      call_raw(client, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", list_services),
      testing::AllOf(HasSubstr("convene.v1.WaitGroupService"), HasSubstr("convene.v1.ObjectService")));
}

TEST_F(DaemonProcess, ReflectionDescribesTheDetailThatHoldsAnErrorsReason) {
  const std::string file_containing_symbol = "\x22\x14google.rpc.ErrorInfo";
  EXPECT_THAT(call_raw(client, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                       file_containing_symbol),
              testing::AllOf(HasSubstr("convene/error_info.proto"), HasSubstr("reason")));
}

TEST_F(DaemonProcess, MalformedAndOversizedMessagesAreRefused) {
  for (const char* method : {"/convene.v1.WaitGroupService/Wait", "/convene.v1.WaitGroupService/Done"}) {
    EXPECT_EQ(call_raw(client, method, "\x0a\x01\xff"), "gRPC 13");
    EXPECT_EQ(call_raw(client, method, std::string(wire::max_message_bytes + 1, 'x')), "gRPC 8");
  }
  EXPECT_VERDICT("not_found", client.wait("name: 'g'"));
}

TEST(DaemonStart, BadOptionsAreRefusedByName) {
  const TempDir directory;
  const std::string config = directory / ".conf";
  write_file(config, "max-wiats = 3\n");
  const std::string pem = directory / ".pem";
  write_file(pem, "-----BEGIN NOTHING-----\n");
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
      {{"--config", config}, "max-wiats"},
      {{"--config", config + "-missing"}, "conf-missing"},
      {{"--config", "/dev/zero"}, "over 1 MiB"},
      {{"--config", ""}, "--config: the path is empty"},
      {{"--etcd", "unix:none", "--etcd-ca", ""}, "--etcd-ca: the path is empty"},
      {{"--etcd", "unix:none", "--etcd-ca", "/dev/zero"}, "over 4 MiB"},
      {{"--listen", "127.0.0.1:0"}, "--insecure"},
      {{"--listen", "127.0.0.1:0", "--insecure", "--tls-ca", config}, "contradicts"},
      {{"--listen", "127.0.0.1:0", "--tls-ca", config, "--tls-cert", config, "--tls-key", config}, "no PEM"},
      {{"--listen", "127.0.0.1:0", "--tls-ca", pem, "--tls-cert", pem, "--tls-key", pem}, "no certificate"},
      {{"--listen", "7070", "--insecure"}, "HOST:PORT"},
      {{"--metrics", "127.0.0.1:70000"}, "HOST:PORT"},
      {{"--max-waits", "0"}, "--max-waits"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = run_daemon_in(directory, arguments);
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_THAT(run_daemon_in(directory, {"--version"}).out, testing::MatchesRegex("convened [0-9.]+\n"));
}

TEST(DaemonStart, TcpFromAConfigFileNamesItsCallersAndIsNeverShared) {
  const TempDir directory;
  write_file(directory / ".conf", "# A comment\nlisten = \"127.0.0.1:0\"\ninsecure = true\n");
  const Daemon daemon(directory.path(), {"--config", directory / ".conf"});
  Client client(daemon.tcp_address());
  client.create("name: 'g'");
  client.start("name: 'g' ttl { seconds: 600 }");
  EXPECT_THAT(status("g").holders.at(0).address, testing::StartsWith("127.0.0.1:"));
  const Outcome rival = run_daemon_in(TempDir(), {"--listen", daemon.tcp_address(), "--insecure"});
  EXPECT_EQ(rival.status, 1);
  EXPECT_THAT(rival.err, HasSubstr("Address already in use"));
}

TEST(DaemonStart, ADirectoryWithALongOddPathIsMadeAndServed) {
  const TempDir top;
  const std::filesystem::path directory = top / (std::string(200, 'd') + " %41?#");
  const Daemon daemon(directory);
  std::filesystem::create_directory_symlink(directory, top / "short");
  EXPECT_VERDICT("OK", Client("unix:" + (top / "short" / wire::socket_name).string()).create(""));
}

TEST(DaemonStart, TheSocketIsOpenToExactlyThoseWhoMayWriteTheDirectory) {
  SKIP_UNLESS_ROOT();
  constexpr uid_t owner = 61001;
  constexpr uid_t other = 61002;
  constexpr gid_t team = 61003;
  const TempDir directory;
  ASSERT_EQ(chown(directory.path().c_str(), owner, team), 0);
  chmod(directory.path().c_str(), 0775);
  const Daemon daemon(directory.path(), {}, [] { umask(0); });
  const auto admits = [&](uid_t user, gid_t group) {
    return Child([&] {
             become(user, group);
             _exit(dial_socket_in(directory) < 0 ? 1 : 0);
           }).wait() == 0;
  };
  EXPECT_TRUE(admits(other, team));
  EXPECT_FALSE(admits(other, other));
  chmod(directory.path().c_str(), 0755);
  EXPECT_TRUE(eventually([&] { return !admits(other, team); }));
  EXPECT_TRUE(admits(owner, owner));
}

TEST(DaemonStart, MoreConnectionsThanDescriptorsDoNotLeaveItDeaf) {
  const TempDir directory;
  const Daemon daemon(directory.path(), {}, [] {
    const rlimit few{100, 100};
    setrlimit(RLIMIT_NOFILE, &few);
  });
  Client early(daemon.address());
  early.list("");
  std::vector<int> crowd(150);
  for (int& connection : crowd) connection = dial_socket_in(directory);
  EXPECT_TRUE(eventually([&] { return daemon.log().find("turning connections away") != std::string::npos; }));
  EXPECT_VERDICT("OK", early.create(""));
  for (const int connection : crowd) close(connection);
  EXPECT_TRUE(eventually([&] { return Client(daemon.address()).create("").status.ok(); }));
}

TEST(DaemonStart, ItFeedsTheWatchdogAndWritesForTheJournal) {
  const TempDir directory;
  Daemon daemon(directory.path(), {}, [] {
    struct stat log {};
    fstat(STDERR_FILENO, &log);
    setenv("JOURNAL_STREAM", (std::to_string(log.st_dev) + ':' + std::to_string(log.st_ino)).c_str(), 1);
    setenv("WATCHDOG_USEC", "200000", 1);
  });
  for (int beat = 0; beat < 3; ++beat) daemon.await_notification("WATCHDOG=1");
  EXPECT_THAT(daemon.log(), testing::StartsWith("<6>serving"));
}

}  // namespace
}  // namespace convene::test
