#include "client/cli/supervise/phase_server.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <convene/error.hpp>
#include <cstdlib>
#include <cstring>

#include "shm/base/directory_location.hpp"

namespace convene::cli {
namespace {

// The request is the timeout. Both ends are the same program.
struct Answer {
  bool passed = false;
  Errc error{};
  std::array<char, 8192> message{};  // Empty unless there was an error.
};

// One for each barrier, since a script may be a member of several. It has the socket's name, a colon, and the
// barrier's directory if that is local.
std::string variable_for(const std::string& barrier) {
  return "CONVENE_MEMBER_" + std::to_string(std::hash<std::string>()(barrier));
}

int new_socket() { return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0); }

}  // namespace

// Bound to no name, the socket gets an abstract one from the kernel, which leaves nothing behind.
PhaseServer::PhaseServer(const Request& request) : listener_(new_socket()) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, sizeof address.sun_family) != 0 || listen(listener_, SOMAXCONN) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for CMD");
  }
  const std::string place = request.server.empty() ? shm::locate_directory(request.directory).path : "";
  setenv(variable_for(request.name).c_str(), (std::string(&address.sun_path[1]) + ':' + place).c_str(), 1);
}

PhaseServer::~PhaseServer() {
  thread_ = {};
  close(listener_);
}

void PhaseServer::serve(std::unique_ptr<Holding> member) {
  member_ = std::move(member);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { shutdown(listener_, SHUT_RDWR); });
    while (!stop.stop_requested()) {
      const int connection = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
      if (connection < 0) continue;
      answer(connection, stop);
      close(connection);
    }
  });
}

void PhaseServer::answer(int connection, const std::stop_token& stop) {
  // An abstract socket has no permissions.
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) return;
  const std::stop_callback wake(stop, [connection] { shutdown(connection, SHUT_RDWR); });
  std::chrono::nanoseconds timeout{};
  if (recv(connection, &timeout, sizeof timeout, 0) != sizeof timeout) return;
  // A caller that is killed must not hold up the next one. Its arrival stands, as after a timeout.
  std::stop_source hung_up;
  const std::jthread watcher([&] {
    pollfd end{connection, POLLRDHUP, 0};
    TEMP_FAILURE_RETRY(poll(&end, 1, -1));
    hung_up.request_stop();
  });
  Answer answer;
  try {
    answer.passed = has_unreported_phase_ || member_->arrive(timeout, hung_up.get_token());
  } catch (const Error& error) {
    answer.error = error.errc();
    std::string_view(error.what()).copy(answer.message.data(), answer.message.size() - 1);
  }
  has_unreported_phase_ = send(connection, &answer, sizeof answer, MSG_NOSIGNAL) < 0 && answer.passed;
  shutdown(connection, SHUT_RDWR);  // Ends the watcher.
}

void PhaseServer::finish(const Result& result) {
  thread_ = {};
  member_->finish(result);
}

std::optional<bool> arrive_through_supervisor(const Request& request) {
  const char* value = std::getenv(variable_for(request.name).c_str());
  if (value == nullptr) return std::nullopt;
  const std::string_view name(value, std::strcspn(value, ":"));
  const std::string_view place = value + std::min(name.size() + 1, std::strlen(value));
  std::error_code missing;
  if (!place.empty() && !request.directory.empty() &&
      !std::filesystem::equivalent(place, request.directory, missing))
    return std::nullopt;
  const std::chrono::nanoseconds timeout = request.timeout;
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  const int connection = new_socket();
  Answer answer;
  const bool answered = connect(connection, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
                        send(connection, &timeout, sizeof timeout, MSG_NOSIGNAL) == sizeof timeout &&
                        recv(connection, &answer, sizeof answer, 0) == sizeof answer;
  close(connection);
  if (!answered) {
    shm::throw_error(Errc::not_owner, request.name,
                     "the member that this runs under has ended, or is another user's");
  }
  if (answer.message.front() != 0) throw Error(answer.error, answer.message.data());
  return answer.passed;
}

}  // namespace convene::cli
