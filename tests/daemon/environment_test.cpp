// The daemon as people really run it: with a log that nobody reads, as PID 1, under limits, and reloaded.

#include <fcntl.h>
#include <grpcpp/create_channel.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <fstream>

#include "proto/tls.hpp"
#include "tests/daemon/fixture.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

std::function<void()> with_limit(int resource, rlim_t value) {
  return [=] {
    const rlimit limit{value, value};
    setrlimit(resource, &limit);
  };
}

bool has_logged(const Daemon& daemon, const std::string& text) {
  return eventually([&] { return daemon.log().find(text) != std::string::npos; });
}

TEST(DaemonLog, AReaderThatStallsHoldsUpNeitherCallsNorTheStop) {
  const TempDir directory;
  std::array<int, 2> log{};
  ASSERT_EQ(pipe2(log.data(), O_CLOEXEC), 0);
  const std::string full(static_cast<std::size_t>(fcntl(log[1], F_GETPIPE_SZ)), 'x');
  ASSERT_EQ(write(log[1], full.data(), full.size()), std::ssize(full));
  Daemon daemon(directory.path(), {}, [&] { dup2(log[1], STDERR_FILENO); });
  Client client(daemon.address());
  for (const char* name : {"first", "second"}) {
    client.create(field("name", name));
    client.start(field("name", name) + "ttl {nanos: 1}");
    EXPECT_VERDICT("task_failed", client.wait(field("name", name)));
  }
  EXPECT_EQ(daemon.terminate(), 0);
  for (const int end : log) close(end);
}

TEST(DaemonLog, ItIsNotWrittenIntoTheDaemonsFilesWhenStandardErrorIsClosed) {
  const TempDir directory;
  Daemon daemon(directory.path(), {}, [] { close_range(STDIN_FILENO, STDERR_FILENO, 0); });
  const std::string descriptor = "/proc/" + std::to_string(daemon.process().pid()) + "/fd/2";
  EXPECT_EQ(std::filesystem::read_symlink(descriptor), "/dev/null");
  EXPECT_VERDICT("OK", Client(daemon.address()).create(""));
}

TEST(DaemonDirectory, ItExitsWhenItsDirectoryOrLockIsMovedAside) {
  const TempDir top;
  for (const std::string moved : {"served", "served/.convened.lock"}) {
    Daemon daemon(top / "served");
    std::filesystem::rename(top / moved, top / (moved + ".old"));
    std::filesystem::create_directory(top / "served");
    EXPECT_EQ(daemon.process().wait(), 1) << moved;
    EXPECT_THAT(daemon.log(), HasSubstr("replaced"));
  }
}

TEST(DaemonDirectory, ItsFilesHaveTheStickyBitThatCleanersSpare) {
  const TempDir directory;
  const Daemon daemon(directory.path());
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory.path())) {
    EXPECT_NE(entry.status().permissions() & std::filesystem::perms::sticky_bit, std::filesystem::perms::none)
        << entry.path();
    ++files;
  }
  EXPECT_GE(files, 2);
}

TEST(DaemonSignals, SighupReadsTheCertificatesAgainAndKeepsConnectionsAndWorkingFiles) {
  const TempDir directory;
  const TempDir first;
  const TempDir second;
  const Certificates before = make_certificates(first.path(), "127.0.0.1");
  const Certificates after = make_certificates(second.path(), "127.0.0.1");
  const Certificates served{first / "served.pem", first / "served.key", first / "served-ca.pem"};
  const auto install = [&](const Certificates& files) {
    constexpr auto overwrite = std::filesystem::copy_options::overwrite_existing;
    copy_file(files.certificate, served.certificate, overwrite);
    copy_file(files.key, served.key, overwrite);
    copy_file(files.authority, served.authority, overwrite);
  };
  install(before);
  Daemon daemon(directory.path(), {"--listen", "127.0.0.1:0", "--tls-cert", served.certificate, "--tls-key",
                                   served.key, "--tls-ca", served.authority});
  const auto connect = [&](const Certificates& files) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto credentials = wire::channel_credentials({files.certificate, files.key, files.authority});
    return v1::ObjectService::NewStub(
        grpc::CreateCustomChannel(daemon.tcp_address(), credentials, arguments));
  };
  const auto works = [](const auto& stub) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience);
    v1::ListObjectsResponse response;
    return stub->ListObjects(&context, {}, &response).ok();
  };
  const auto early = connect(before);
  EXPECT_TRUE(works(early));

  install({after.certificate, before.key, after.authority});
  daemon.process().signal(SIGHUP);
  ASSERT_TRUE(has_logged(daemon, "the old certificates stay in use"));
  EXPECT_TRUE(works(connect(before)));

  install(after);
  daemon.process().signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return works(connect(after)); }));
  EXPECT_FALSE(works(connect({before.certificate, before.key, after.authority})));
  EXPECT_TRUE(works(early));
}

TEST(DaemonSignals, SighupWithoutCertificatesChangesNothing) {
  const TempDir directory;
  Daemon daemon(directory.path());
  daemon.process().signal(SIGHUP);
  EXPECT_TRUE(has_logged(daemon, "no certificates"));
  EXPECT_VERDICT("OK", Client(daemon.address()).create(""));
  EXPECT_EQ(daemon.terminate(), 0);
}

TEST(DaemonSignals, AsPid1ItReapsOrphansAndStopsAtSigterm) {
  SKIP_UNLESS_ROOT();
  const TempDir directory;
  // The shell leaves a child behind for the daemon, which replaces it.
  Program container({"unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c",
                     R"(sleep 600 & exec "$0" --dir "$1")", daemon_program(), directory.path()});
  ASSERT_TRUE(eventually([&] { return container.err().find("serving") != std::string::npos; }))
      << container.err();
  const auto child_of = [](pid_t parent) {
    const std::string id = std::to_string(parent);
    pid_t child = 0;
    std::ifstream("/proc/" + id + "/task/" + id + "/children") >> child;
    return child;
  };
  const pid_t daemon = child_of(container.process().pid());
  ASSERT_GT(daemon, 0);
  const pid_t orphan = child_of(daemon);
  ASSERT_GT(orphan, 0);
  kill(orphan, SIGKILL);
  EXPECT_TRUE(eventually([&] { return child_of(daemon) == 0; }));
  kill(daemon, SIGTERM);
  EXPECT_EQ(container.process().wait(), 0);
}

TEST(DaemonUlimits, ItServesOnATinyStack) {
  const TempDir directory;
  const Daemon daemon(directory.path(), {}, with_limit(RLIMIT_STACK, 128 << 10));
  Client client(daemon.address());
  EXPECT_VERDICT("OK", client.create("name: 'g' request_id: 'create'"));
  EXPECT_VERDICT("OK", client.get("name: 'g'"));
}

TEST(DaemonUlimits, TooFewDescriptorsAreRefusedWithTheCure) {
  const TempDir directory;
  const Outcome outcome = run({daemon_program(), "--dir", directory.path()}, with_limit(RLIMIT_NOFILE, 30));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("ulimit -Hn"));
  EXPECT_TRUE(is_empty(directory.path()));
}

TEST(DaemonUlimits, TooFewThreadsAreRefusedWithTheCure) {
  SKIP_UNLESS_ROOT();
  const TempDir directory;
  // The other user may not be able to reach the build tree by its path.
  const int program = open(daemon_program().c_str(), O_RDONLY);
  const Outcome outcome = run({"/proc/self/fd/" + std::to_string(program), "--dir", directory.path()}, [] {
    become(61004, 61004);
    with_limit(RLIMIT_NPROC, 8)();
  });
  close(program);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("ulimit -u"));
}

}  // namespace
}  // namespace convene::test
