// The metrics and the probes.

#include <netinet/in.h>

#include "proto/address.hpp"
#include "tests/daemon/fixture.hpp"
#include "tests/support/deployment.hpp"
#include "tests/support/network.hpp"

namespace convene::test {
namespace {

int dial_loopback(const std::string& address) {
  const in_port_t port = wire::parse_host_port(address, wire::AddressUse::listen, "").port;
  const sockaddr_in server{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  EXPECT_EQ(connect(connection, reinterpret_cast<const sockaddr*>(&server), sizeof server), 0);
  return connection;
}

std::string fetch(const Daemon& daemon, const std::string& path = "/metrics") {
  const int connection = dial_loopback(daemon.metrics_address());
  const std::string request = "GET " + path + " HTTP/1.0\r\n\r\n";
  send(connection, request.data(), request.size(), MSG_NOSIGNAL);
  std::string page(1 << 16, '\0');
  page.resize(static_cast<std::size_t>(
      std::max<ssize_t>(0, recv(connection, page.data(), page.size(), MSG_WAITALL))));
  close(connection);
  return page;
}

testing::AssertionResult shows(const Daemon& daemon, const std::string& path, const std::string& pattern) {
  if (eventually([&] { return testing::Value(fetch(daemon, path), testing::ContainsRegex(pattern)); }))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no " << pattern << " in " << fetch(daemon, path);
}

TEST(Metrics, CountObjectsLeasesWaitersRecoveriesAndCalls) {
  const TempDir directory;
  const Daemon daemon(directory.path(), {"--metrics", "127.0.0.1:0"});
  Client client(daemon.address());
  client.create("name: 'g'");
  const std::string lease = client.start("name: 'g' ttl { seconds: 600 }")->lease();
  client.start("name: 'g' ttl { nanos: 1 }");
  auto wait = client.begin_wait("name: 'g'");
  for (const char* line :
       {"convene_objects 1", "convene_leases 1", "convene_waiters 1", "convene_oldest_wait_seconds [1-9]",
        R"(convene_recoveries_total\{kind="lease"\} 1)",
        R"(convene_calls_total\{code="OK",method="Start"\} 2)",
        R"(convene_call_duration_seconds_count\{method="Create"\} 1)",
        R"(convene_build_info\{version="[0-9.]+"\} 1)"}) {
    EXPECT_TRUE(shows(daemon, "/metrics", line));
  }
  client.finish(field("lease", lease));
  EXPECT_TRUE(shows(daemon, "/metrics", "convene_oldest_wait_seconds 0\n"));
}

TEST(Metrics, CountTheObjectsWithFailuresOverSeveralPages) {
  const TempDir directory;
  std::vector<WaitGroup> groups;
  for (int i = 0; i < 250; ++i) {
    groups.push_back(WaitGroup::create());
    if (i % 5 == 0) groups.back().start().fail("broke");
  }
  const Daemon daemon(directory.path(), {"--metrics", "127.0.0.1:0"});
  EXPECT_TRUE(shows(daemon, "/metrics", "convene_objects_with_failures 50\n"));
}

TEST(Metrics, SayWhenTheCertificateExpires) {
  const TempDir directory;
  const Certificates files = make_certificates(directory.path(), "127.0.0.1");
  const Daemon daemon(directory / "objects",
                      {"--metrics", "127.0.0.1:0", "--listen", "127.0.0.1:0", "--tls-cert", files.certificate,
                       "--tls-key", files.key, "--tls-ca", files.authority});
  const std::string page = fetch(daemon);
  const std::string metric =
      "convene_certificate_expiry_timestamp_seconds{file=\"" + files.certificate.native() + "\"} ";
  ASSERT_THAT(page, HasSubstr(metric));
  const std::string date = R"sh(date +%s -d "$(openssl x509 -noout -enddate -in "$0" | cut -d= -f2)")sh";
  EXPECT_EQ(std::stod(page.substr(page.find(metric) + metric.size())),
            std::stod(run({"sh", "-c", date, files.certificate}).out));
}

TEST(Metrics, AreNotHeldUpByIdleConnections) {
  const TempDir directory;
  const Daemon daemon(directory.path(), {"--metrics", "127.0.0.1:0"});
  std::vector<int> idle(100);
  for (int& connection : idle) connection = dial_loopback(daemon.metrics_address());
  EXPECT_THAT(fetch(daemon), HasSubstr("convene_objects"));
  for (const int connection : idle) {
    char byte = 0;
    EXPECT_EQ(recv(connection, &byte, 1, MSG_DONTWAIT), -1) << "the answer waited until this one was closed";
    close(connection);
  }
}

TEST(Metrics, TakeTheSameAddressesAsListen) {
  SKIP_UNLESS_ROOT();
  const LinkedHosts own_network;  // `:0` listens on every interface.
  for (const std::string host : {"", "[::]", "[::1]", "localhost"}) {
    const TempDir directory;
    const Daemon daemon(directory.path(), {"--listen", host + ":0", "--insecure", "--metrics", host + ":0"});
    EXPECT_THAT(daemon.tcp_address(), testing::StartsWith(host + ':'));
    EXPECT_THAT(daemon.metrics_address(), testing::StartsWith(host + ':'));
    if (host != "[::1]") {
      EXPECT_THAT(fetch(daemon), HasSubstr("convene_objects")) << host;
    }
  }
}

TEST(Probes, WithoutEtcdTheDaemonIsAliveButNotReady) {
  std::optional<SingleEtcd> etcd(std::in_place);
  const TempDir directory;
  const Daemon daemon(directory.path(), {"--metrics", "127.0.0.1:0", "--etcd", etcd->endpoint()});
  EXPECT_TRUE(shows(daemon, "/readyz", "^HTTP/1.. 200"));
  EXPECT_TRUE(shows(daemon, "/metrics", "convene_serving 1\n"));
  EXPECT_TRUE(shows(daemon, "/other", "^HTTP/1.. 404"));
  etcd.reset();
  EXPECT_TRUE(shows(daemon, "/readyz", "^HTTP/1.. 503.*etcd does not serve"));
  EXPECT_TRUE(shows(daemon, "/metrics", "convene_serving 0\n"));
  EXPECT_TRUE(shows(daemon, "/healthz", "^HTTP/1.. 200"));
}

}  // namespace
}  // namespace convene::test
