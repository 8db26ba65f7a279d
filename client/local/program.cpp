#include "client/local/program.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <convene/wait_group.hpp>
#include <cstring>

#include "client/local/procfs.hpp"
#include "shm/base/cancellation.hpp"
#include "shm/base/text.hpp"
#include "shm/segment/file.hpp"

namespace convene {
namespace {

constexpr std::string_view ready_line = "READY=1";
// Many programs take $NOTIFY_SOCKET for a path, and may have changed their user. So it is in a directory that
// is open to all, and has an abstract name only on a system without that directory.
constexpr const char* socket_directory = "/dev/shm";
constexpr std::string_view file_prefix = "/dev/shm/.convene-ready-";
constexpr std::string_view abstract_prefix = "@convene-";

// A path, or an abstract name with "@" in place of its leading NUL.
struct SocketAddress {
  explicit SocketAddress(std::string_view text) {
    if (text.size() >= sizeof name.sun_path || (text.front() != '/' && text.front() != '@')) {
      shm::throw_error(Errc::invalid_argument, text,
                       "$NOTIFY_SOCKET is not a socket's absolute path or @name; correct or unset it");
    }
    text.copy(name.sun_path, text.size());
    if (text.front() == '@') name.sun_path[0] = '\0';
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + text.size());
  }

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size = 0;
};

// A datagram with room for one item of ancillary data.
template <class Item>
struct Datagram {
  Datagram(char* bytes, std::size_t size) : text{bytes, size} {
    header.msg_iov = &text;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec text;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Item))> control{};
  msghdr header{};
};

// The socket is open to all users, and a server may well have changed its own.
bool is_believed(const ucred& sender, pid_t program) {
  constexpr int max_depth = 64;
  if (sender.uid == 0 || sender.uid == geteuid()) return true;
  pid_t ancestor = sender.pid;
  for (int depth = 0; depth < max_depth && ancestor > 1 && ancestor != program; ++depth)
    ancestor = static_cast<pid_t>(detail::ProcEntry(detail::ProcId{ancestor}).parent());
  return ancestor == program;
}

// As systemd reads a message: its lines end in LF or CR, and it may have a NUL only as its last byte.
bool says_ready(std::string_view message) {
  if (message.ends_with('\0')) message.remove_suffix(1);
  if (message.find('\0') != std::string_view::npos) return false;
  for (std::size_t start = 0; start < message.size();) {
    const std::size_t end = std::min(message.find_first_of("\n\r", start), message.size());
    if (message.substr(start, end - start) == ready_line) return true;
    start = end + 1;
  }
  return false;
}

// Deletes the sockets that nobody listens at.
void delete_stale_sockets() {
  const shm::File probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), {});
  std::error_code error;
  for (std::filesystem::directory_iterator entry(socket_directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    if (!path.starts_with(file_prefix) || path.size() >= sizeof(sockaddr_un::sun_path)) continue;
    const SocketAddress address(path);
    if (connect(probe.descriptor(), address.get(), address.size) != 0 && errno == ECONNREFUSED)
      unlink(path.c_str());
  }
}

}  // namespace

namespace detail {

std::optional<std::string> failure_of_exit(int status, bool awaited_ready) {
  if (awaited_ready) return shm::describe_exit(status) + " before it was ready";
  return status == 0 ? std::nullopt : std::optional(shm::describe_exit(status));
}

std::string failure_to_start(std::string_view program, int error) {
  return "cannot run " + shm::quote(program) + ": " + std::generic_category().message(error);
}

void check_then(std::string_view group, std::string_view then, bool until_ready) {
  if (!until_ready) {
    shm::throw_error(
        Errc::invalid_argument, then,
        "`then` takes over when the program is ready, so it needs `until_ready` (--until-ready)");
  }
  if (then == group)
    shm::throw_error(Errc::invalid_argument, then, "`then` is the program's first group; name a second one");
}

void throw_no_room(std::string_view then) {
  shm::throw_error(Errc::limit_reached, then, "its limit leaves no room; raise the limit");
}

std::string failure_to_hand_over(const Error& error) {
  return "it was ready, but could not pass to " + std::string(error.what());
}

ReadySocket::ReadySocket()
    : address_(std::string(eaccess(socket_directory, W_OK) == 0 ? file_prefix : abstract_prefix) +
               shm::unique_name()),
      descriptor_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  shm::File unfinished(descriptor_, {});
  const int on = 1;
  if (!unfinished || setsockopt(descriptor_, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0)
    shm::throw_errno(variable, "make a socket");
  static constinit std::atomic_flag swept;
  if (!swept.test_and_set()) delete_stale_sockets();
  unfinished.release();
}

bool ReadySocket::bind() const {
  const SocketAddress address(address_);
  return ::bind(descriptor_, address.get(), address.size) == 0 &&
         (address_.front() == '@' || chmod(address_.c_str(), 0666) == 0);
}

void ReadySocket::unlink() const {
  if (address_.front() != '@') ::unlink(address_.c_str());
}

ReadySocket::~ReadySocket() { const shm::File closed(descriptor_, {}); }

bool ReadySocket::receive(pid_t program) const noexcept {
  constexpr int max_messages = 1024;  // More than the kernel queues, so only a flood reaches it.
  bool ready = false;
  std::array<char, 4096> text{};  // The protocol's limit.
  for (int taken = 0; taken < max_messages; ++taken) {
    // Taking a message closes the descriptors in it, which lets its sender go. So the sender is judged first.
    Datagram<ucred> message(text.data(), text.size());
    const ssize_t size = recvmsg(descriptor_, &message.header, MSG_PEEK);
    if (size < 0) break;
    const cmsghdr* item = CMSG_FIRSTHDR(&message.header);
    if (!ready && item != nullptr && item->cmsg_type == SCM_CREDENTIALS &&
        (message.header.msg_flags & MSG_TRUNC) == 0 &&
        says_ready({text.data(), static_cast<std::size_t>(size)})) {
      ucred sender{};
      std::memcpy(&sender, CMSG_DATA(item), sizeof sender);
      ready = is_believed(sender, program);
    }
    recv(descriptor_, nullptr, 0, 0);
  }
  return ready;
}

}  // namespace detail

bool notify_ready() {
  constexpr timeval patience{.tv_sec = 5, .tv_usec = 0};
  const char* given = secure_getenv(detail::ReadySocket::variable);
  if (given == nullptr || *given == '\0') return false;
  SocketAddress address(given);

  const shm::NoCancellation no_cancellation;
  const shm::File line(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), {});
  std::array<int, 2> ends{};
  if (!line || setsockopt(line.descriptor(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
      pipe2(ends.data(), O_CLOEXEC) != 0) {
    shm::throw_errno(given, "make a socket");
  }
  const shm::File taken(ends[0], {});
  shm::File token(ends[1], {});

  std::string text(ready_line);
  Datagram<int> message(text.data(), text.size());
  message.header.msg_name = &address.name;
  message.header.msg_namelen = address.size;
  // Our own listener may have to look at this process, so we stay until it has dropped the pipe's other end.
  cmsghdr* item = CMSG_FIRSTHDR(&message.header);
  item->cmsg_len = CMSG_LEN(sizeof(int));
  item->cmsg_level = SOL_SOCKET;
  item->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(item), &ends[1], sizeof(int));
  const std::string_view listener = given;
  if (!listener.starts_with(file_prefix) && !listener.starts_with(abstract_prefix))
    message.header.msg_controllen = 0;

  if (TEMP_FAILURE_RETRY(sendmsg(line.descriptor(), &message.header, MSG_NOSIGNAL)) < 0) {
    if (errno == ECONNREFUSED || errno == ENOENT) return false;
    shm::throw_errno(given, "say that this program is ready");
  }
  token = {};
  pollfd dropped{taken.descriptor(), 0, 0};
  poll(&dropped, 1, patience.tv_sec * 1000);
  return true;
}

}  // namespace convene
