#include "tests/support/network.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <system_error>

namespace convene::test {
namespace {

// Until either end closes.
void carry(int client, int server, const std::atomic<bool>& mute) {
  std::array<pollfd, 2> ends{{{client, POLLIN, 0}, {server, POLLIN, 0}}};
  std::array<char, 1 << 16> buffer{};
  while (poll(ends.data(), ends.size(), -1) > 0) {
    const bool is_request = ends[0].revents != 0;
    const ssize_t size = read(is_request ? client : server, buffer.data(), buffer.size());
    if (size <= 0) return;
    if (is_request || !mute) {
      send(is_request ? server : client, buffer.data(), static_cast<std::size_t>(size), MSG_NOSIGNAL);
    }
  }
}

int current_network() { return open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC); }

void make_key_and_certificate(const std::string& name, const std::string& certificate, const std::string& key,
                              std::vector<std::string> more) {
  more.insert(more.begin(),
              {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
               "-subj", "/CN=" + name, "-out", certificate, "-keyout", key});
  must_run(more);
}

}  // namespace

int unix_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
  if (attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return descriptor;
  close(descriptor);
  return -1;
}

void must_run(const std::vector<std::string>& argv, const std::function<void()>& prepare) {
  const Outcome outcome = run(argv, prepare);
  if (outcome.status != 0) throw std::runtime_error(argv[0] + " failed: " + outcome.out + outcome.err);
}

Link::Link(std::string address, std::string server)
    : address_(std::move(address)), server_(std::move(server)) {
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
      const int server = unix_socket(server_, connect);
      if (server < 0) continue;
      carry(client, server, *mute_);
      close(server);
    }
  });
  listening.wait();
}

LinkedHosts::Host::Host() : previous(current_network()) {
  if (unshare(CLONE_NEWNET) != 0) throw std::system_error(errno, std::generic_category(), "unshare");
  descriptor = current_network();
  must_run({"ip", "link", "set", "lo", "up"});
}

LinkedHosts::Host::~Host() {
  setns(previous, CLONE_NEWNET);
  close(previous);
  close(descriptor);
}

LinkedHosts::LinkedHosts() {
  const std::string far = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(far_.descriptor);
  must_run({"ip", "link", "add", "near", "type", "veth", "peer", "name", "far", "netns", far});
  must_run({"ip", "address", "add", "10.0.0.1/24", "dev", "near"});
  must_run({"ip", "address", "add", "10.0.0.2/24", "dev", "far"}, enter_far());
  must_run({"ip", "link", "set", "far", "up"}, enter_far());
  set_link("up");
}

std::function<void()> LinkedHosts::enter_far() const {
  return [this] {
    if (setns(far_.descriptor, CLONE_NEWNET) != 0) die();
  };
}

void LinkedHosts::on_far(const std::function<void()>& action) const {
  enter_far()();
  action();
  if (setns(near_.descriptor, CLONE_NEWNET) != 0) die();
}

void LinkedHosts::set_link(const std::string& state) { must_run({"ip", "link", "set", "near", state}); }

Certificates make_certificates(const std::filesystem::path& directory, const std::string& host) {
  make_key_and_certificate("authority", directory / "ca.pem", directory / "ca.key", {});
  return issue_certificate(directory, "member", host);
}

Certificates issue_certificate(const std::filesystem::path& directory, const std::string& name,
                               const std::string& host) {
  Certificates files{directory / (name + ".pem"), directory / (name + ".key"), directory / "ca.pem"};
  make_key_and_certificate(
      name, files.certificate, files.key,
      {"-CA", files.authority, "-CAkey", directory / "ca.key", "-addext", "basicConstraints=CA:FALSE",
       "-addext", "subjectAltName=DNS:daemon.test,IP:127.0.0.1,IP:" + host});
  return files;
}

}  // namespace convene::test
