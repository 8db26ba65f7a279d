#include "tests/support/daemon.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <system_error>

namespace convene::test {
namespace {

// Binds a fresh abstract address, and returns it in the form of $NOTIFY_SOCKET.
std::string bind_anywhere(int socket) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket, generic, sizeof address.sun_family) != 0 || getsockname(socket, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "bind the notification socket");
  }
  return std::string("@") + &address.sun_path[1];
}

}  // namespace

std::string daemon_program() { return CONVENED_PATH; }

Daemon::Daemon(std::filesystem::path directory, std::vector<std::string> arguments,
               std::function<void()> prepare)
    : directory_(std::move(directory)), arguments_(std::move(arguments)), prepare_(std::move(prepare)) {
  start();
}

Daemon::~Daemon() {
  pass_on_sanitizer_report();
  close(notifications_);
}

// Otherwise a test that kills or outlives its daemon would pass in spite of one.
void Daemon::pass_on_sanitizer_report() const {
  if (!program_ || log().find("SUMMARY: ") == std::string::npos) return;
  std::cerr << log();
  ++child_failures();
}

void Daemon::start() {
  pass_on_sanitizer_report();
  // A new socket each time, so that nothing from the process before is mistaken for this one's.
  if (notifications_ >= 0) close(notifications_);
  notifications_ = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const std::string notify_socket = bind_anywhere(notifications_);
  std::vector<std::string> argv{daemon_program(), "--dir", directory_};
  argv.insert(argv.end(), arguments_.begin(), arguments_.end());
  program_.emplace(argv, [&] {
    setenv("NOTIFY_SOCKET", notify_socket.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): after a fork.
    if (prepare_) prepare_();
  });
  const std::string ready = await_notification("READY=1");
  tcp_address_ = pin_port("--listen", "X_LISTEN=", ready);
  metrics_address_ = pin_port("--metrics", "X_METRICS=", ready);
}

std::string Daemon::pin_port(const std::string& option, const std::string& key,
                             const std::string& notification) {
  const std::size_t line = notification.find(key);
  if (line == std::string::npos) return {};
  const std::size_t begin = line + key.size();
  std::string bound = notification.substr(begin, notification.find('\n', begin) - begin);
  const auto argument = std::find(arguments_.begin(), arguments_.end(), option);
  if (argument != arguments_.end()) *std::next(argument) = bound;
  return bound;
}

std::string Daemon::await_notification(std::string_view text) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (std::chrono::steady_clock::now() < deadline) {
    constexpr int look_for_exit_ms = 20;
    pollfd readable{.fd = notifications_, .events = POLLIN, .revents = 0};
    if (poll(&readable, 1, look_for_exit_ms) == 1) {
      std::array<char, 4096> buffer{};
      recv(notifications_, buffer.data(), buffer.size() - 1, 0);
      if (std::string_view(buffer.data()).find(text) != std::string_view::npos) return buffer.data();
    } else if (!process().running()) {
      break;
    }
  }
  throw std::runtime_error("convened did not say " + std::string(text) + "; its log:\n" + log());
}

int Daemon::terminate() {
  process().signal(SIGTERM);
  return process().wait();
}

void Daemon::restart() {
  kill();
  start();
}

std::string Daemon::address() const { return "unix:" + (directory_ / ".convened.sock").string(); }

}  // namespace convene::test
