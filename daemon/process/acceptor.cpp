#include "daemon/process/acceptor.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "daemon/process/report.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr int spare_descriptors = 32;  // For opening segments and serving metrics.

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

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

void block_stop_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Acceptor::Acceptor() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min<rlim_t>(files.rlim_max, 1 << 20);
  setrlimit(RLIMIT_NOFILE, &files);
  descriptor_limit_ = static_cast<int>(files.rlim_cur);

  const sigset_t signals = stop_signals();
  const int signal_descriptor = signalfd(-1, &signals, SFD_CLOEXEC);
  if (signal_descriptor < 0) shm::throw_errno("convened", "wait for signals");
  attend(signal_descriptor, {});
}

void Acceptor::attend(int listener, const Admit& admit) {
  doors_.push_back({.fd = listener, .events = POLLIN, .revents = 0});
  admits_.push_back(admit);
}

int Acceptor::attend_tcp(const std::string& address, const Admit& admit) {
  const std::size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(host.empty() ? nullptr : host.c_str(), &address[colon + 1], &hints, &found)) {
    shm::throw_error(Errc::unavailable, address,
                     std::string("cannot listen: ") + gai_strerror(error) + "; check --listen");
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
      attend(listener, admit);
      port = port_of(*each);
      bound.push_back(bytes());
    } else {
      error = errno;
    }
  }
  if (bound.empty() || error == EADDRINUSE) {
    shm::throw_error(Errc::unavailable, address,
                     "cannot listen: " + std::generic_category().message(error) +
                         "; give a free port on this host's address");
  }
  return ntohs(port);
}

void Acceptor::run() {
  while (doors_.front().revents == 0) {
    if (poll(doors_.data(), doors_.size(), -1) <= 0) continue;
    for (std::size_t door = 1; door < doors_.size(); ++door) {
      if (doors_[door].revents != 0) accept_one(doors_[door].fd, admits_[door]);
    }
  }
}

void Acceptor::accept_one(int listener, const Admit& admit) {
  const int connection = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (connection < 0) return std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const bool was_full = std::exchange(full_, connection >= descriptor_limit_ - spare_descriptors);
  if (!full_) return admit(listener, connection);
  close(connection);
  if (!was_full) {
    log_warning("turning connections away at the limit of " + std::to_string(descriptor_limit_) +
                " open files; raise `ulimit -Hn` or LimitNOFILE");
  }
}

}  // namespace convene::daemon
