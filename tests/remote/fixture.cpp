#include "tests/remote/fixture.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

namespace convene::test {
namespace {

std::vector<std::string> with_back_end(std::vector<std::string> arguments, const TempDir& directory) {
  if (const char* etcd = secure_getenv("CONVENE_TEST_ETCD")) {
    arguments.insert(arguments.end(), {"--etcd", etcd, "--etcd-prefix", directory.path().string() + "/"});
  }
  return arguments;
}

// -1 if `bind` or `connect` fails.
int unix_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
  if (attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return descriptor;
  close(descriptor);
  return -1;
}

// Until either end closes.
void carry(int client, int daemon, const std::atomic<bool>& mute) {
  std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {daemon, POLLIN, 0}}};
  std::array<char, 1 << 16> buffer{};
  while (poll(ends.data(), ends.size(), -1) > 0) {
    const bool is_request = ends[0].revents != 0;
    const ssize_t size = read(is_request ? client : daemon, buffer.data(), buffer.size());
    if (size <= 0) return;
    if (is_request || !mute) {
      send(is_request ? daemon : client, buffer.data(), static_cast<std::size_t>(size), MSG_NOSIGNAL);
    }
  }
}

}  // namespace

Server::Server(std::vector<std::string> arguments)
    : daemon(directory.path(), with_back_end(std::move(arguments), directory)),
      options{.address = daemon.address(), .ttl = patience, .retry_for = patience} {}

remote::Options with_ttl(remote::Options options, std::chrono::nanoseconds ttl) {
  options.ttl = ttl;
  return options;
}

std::future<bool> blocked_waiter(const remote::WaitGroup& group) {
  auto released = std::async(std::launch::async, [&group] { return group.wait_for(patience); });
  EXPECT_TRUE(eventually([&] { return group.status().waiters > 0; }));
  return released;
}

testing::Matcher<const Failure&> lost_lease(const std::string& label, const std::string& address) {
  return testing::FieldsAre(0, label, testing::HasSubstr("lease"), true, testing::HasSubstr(address));
}

Peer::Peer(const std::string& role, const std::string& name, const std::string& label,
           const remote::Options& options, const std::function<void()>& prepare)
    : Program({REMOTE_PEER_PATH, role, name, label, options.address, std::to_string(options.ttl.count()),
               std::to_string(options.retry_for.count()), options.tls.certificate, options.tls.key,
               options.tls.authority},
              prepare) {}

testing::AssertionResult Peer::says(std::string_view text) {
  const auto said = [&] { return out().find(text) != std::string::npos; };
  if (eventually([&] { return said() || !process().running(); }) && said())
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it said: " << out() << err();
}

Link::Link(const Server& server, const std::string& name)
    : address_(server.directory / name), daemon_(server.directory / ".convened.sock") {
  restore();
}

void Link::restore() {
  *mute_ = false;
  unlink(address_.c_str());
  const Handshake listening;
  relay_.emplace([&] {
    closefrom(STDERR_FILENO + 1);
    const int listener = unix_socket(address_, bind);
    listen(listener, 1);
    listening.post();
    for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0; close(client)) {
      const int daemon = unix_socket(daemon_, connect);
      if (daemon < 0) continue;
      carry(client, daemon, *mute_);
      close(daemon);
    }
  });
  listening.wait();
}

remote::Tls make_certificates(const std::filesystem::path& directory) {
  remote::Tls files{directory / "member.pem", directory / "member.key", directory / "ca.pem"};
  const auto issue = [](const std::string& name, const std::string& certificate, const std::string& key,
                        std::vector<std::string> more) {
    more.insert(more.begin(),
                {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                 "-subj", "/CN=" + name, "-out", certificate, "-keyout", key});
    must_run(more);
  };
  issue("authority", files.authority, directory / "ca.key", {});
  issue("member", files.certificate, files.key,
        {"-CA", files.authority, "-CAkey", directory / "ca.key", "-addext", "basicConstraints=CA:FALSE",
         "-addext", "subjectAltName=IP:127.0.0.1,IP:10.0.0.1"});
  return files;
}

std::vector<std::string> listen_with_tls(const std::string& host, const remote::Tls& files) {
  return {"--listen",  host + ":0", "--tls-cert", files.certificate,
          "--tls-key", files.key,   "--tls-ca",   files.authority};
}

void must_run(const std::vector<std::string>& argv, const std::function<void()>& prepare) {
  const Outcome outcome = run(argv, prepare);
  if (outcome.status != 0) throw std::runtime_error(argv[0] + " failed: " + outcome.out + outcome.err);
}

}  // namespace convene::test
