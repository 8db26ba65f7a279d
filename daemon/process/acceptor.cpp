#include "daemon/process/acceptor.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "daemon/base/log.hpp"
#include "daemon/process/environment.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr int spare_descriptors = 32;  // For opening segments and reaching etcd.

void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

// The port lies at the same place in both families.
in_port_t& port_of(const addrinfo& address) {
  return reinterpret_cast<sockaddr_in*>(address.ai_addr)->sin_port;
}

// Sets the port of `address` to the one that was bound. -1 with errno on failure.
int listen_on(addrinfo& address, bool only_address) {
  const int listener = socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0) return -1;
  set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(listener, IPPROTO_TCP, TCP_NODELAY, 1);  // Connections inherit it.
  if (address.ai_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, only_address ? 0 : 1);
  if (bind(listener, address.ai_addr, address.ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0 &&
      getsockname(listener, address.ai_addr, &address.ai_addrlen) == 0) {
    return listener;
  }
  close(listener);
  return -1;
}

}  // namespace

Acceptor::Acceptor() : descriptor_limit_(static_cast<int>(sysconf(_SC_OPEN_MAX))) {
  const sigset_t signals = handled_signals();
  const int signal_descriptor = signalfd(-1, &signals, SFD_CLOEXEC);
  if (signal_descriptor < 0) shm::throw_errno("convened", "wait for signals");
  add_listener(signal_descriptor, {});
}

void Acceptor::add_listener(int listener, const Handler& handler) {
  polled_.push_back({.fd = listener, .events = POLLIN, .revents = 0});
  handlers_.push_back(handler);
}

wire::HostPort Acceptor::listen_tcp(wire::HostPort address, const Handler& handler) {
  const char* host = address.host.empty() ? nullptr : address.host.c_str();
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host, std::to_string(address.port).c_str(), &hints, &found)) {
    shm::throw_error(Errc::unavailable, address.text(),
                     std::string("cannot listen: ") + gai_strerror(error) + "; check the host name");
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<std::string> bound;  // /etc/hosts may name an address twice.
  in_port_t port = port_of(*found);
  int error = 0;
  for (addrinfo* each = found; each != nullptr && error != EADDRINUSE; each = each->ai_next) {
    port_of(*each) = port;
    const auto bytes = [&] { return std::string(reinterpret_cast<char*>(each->ai_addr), each->ai_addrlen); };
    if (std::count(bound.begin(), bound.end(), bytes()) != 0) continue;
    if (const int listener = listen_on(*each, found->ai_next == nullptr); listener >= 0) {
      add_listener(listener, handler);
      port = port_of(*each);
      bound.push_back(bytes());
    } else {
      error = errno;
    }
  }
  if (bound.empty() || error == EADDRINUSE) {
    shm::throw_error(Errc::unavailable, address.text(),
                     "cannot listen: " + std::generic_category().message(error) +
                         "; give a free port on this host's address");
  }
  address.port = ntohs(port);
  return address;
}

int Acceptor::run_until_signal() {
  for (;;) {
    if (poll(polled_.data(), polled_.size(), -1) <= 0) continue;
    signalfd_siginfo signal{};
    if (polled_[0].revents != 0 && read(polled_[0].fd, &signal, sizeof signal) > 0) {
      return static_cast<int>(signal.ssi_signo);
    }
    for (std::size_t index = 1; index < polled_.size(); ++index) {
      if (polled_[index].revents != 0) accept_one(polled_[index].fd, handlers_[index]);
    }
  }
}

void Acceptor::accept_one(int listener, const Handler& handler) {
  const int connection = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0) return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const bool was_full = std::exchange(full_, connection >= descriptor_limit_ - spare_descriptors);
  if (!full_) return handler(listener, connection);
  close(connection);
  if (!was_full) {
    log_warning("turning connections away at the limit of " + std::to_string(descriptor_limit_) +
                " open files; raise `ulimit -Hn` or LimitNOFILE");
  }
}

}  // namespace convene::daemon
