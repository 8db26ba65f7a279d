#include "daemon/base/runtime_directory.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>

#include "proto/address.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr const char* lock_name = ".convened.lock";

std::string path_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

struct stat stat_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

// Whether `name` is known not to lead to the open file any more.
bool is_replaced(int directory, const char* name, int descriptor) {
  struct stat named {};
  if (fstatat(directory, name, &named, 0) != 0) return errno == ENOENT || errno == ENOTDIR;
  const struct stat held = stat_of(descriptor);
  return named.st_dev != held.st_dev || named.st_ino != held.st_ino;
}

}  // namespace

RuntimeDirectory::RuntimeDirectory(std::filesystem::path directory)
    : path_(std::move(directory)), directory_(open(path_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (directory_ < 0) shm::throw_errno(path_.native(), "open the directory");
  umask(S_IRWXG | S_IRWXO);  // What is made here is private until `share` has decided.
  lock_ = open_file(lock_name);
  // The lock of a daemon that was just killed can outlive it for a moment.
  for (int tries = 50; flock(lock_, LOCK_EX | LOCK_NB) != 0; --tries) {
    if (tries == 0) {
      shm::throw_error(
          Errc::already_exists, path_.native(),
          "another convened is already running on this directory; stop it, or choose another --dir");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

// The lock is never written, so its time is that of its making.
std::string RuntimeDirectory::id() const {
  const struct stat lock = stat_of(lock_);
  return std::to_string(lock.st_dev) + ':' + std::to_string(lock.st_ino) + ':' +
         std::to_string(lock.st_mtim.tv_sec) + '.' + std::to_string(lock.st_mtim.tv_nsec);
}

int RuntimeDirectory::open_file(const char* name, mode_t type) const {
  // Without O_CREAT: fs.protected_regular forbids it on another user's file in a sticky directory.
  constexpr int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC;
  int file = openat(directory_, name, flags);
  if (file < 0 && errno == ENOENT &&
      (mknodat(directory_, name, type | S_IRUSR | S_IWUSR, 0) == 0 || errno == EEXIST)) {
    file = openat(directory_, name, flags);
  }
  if (file < 0) shm::throw_errno((path_ / name).native(), "open it");
  if (const struct stat status = stat_of(file); (status.st_mode & S_IFMT) != type || status.st_nlink != 1) {
    shm::throw_error(Errc::corrupt, (path_ / name).native(),
                     "this is not a plain file of the daemon's; delete it");
  }
  share(file);
  return file;
}

int RuntimeDirectory::listen() {
  const std::string shown = (path_ / wire::socket_name).native();
  // Through /proc, since the directory's own path may be too long for a socket address.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  (path_of(directory_) + '/' + wire::socket_name).copy(address.sun_path, sizeof address.sun_path - 1);
  unlink_socket();
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listener < 0 || bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    shm::throw_errno(shown, "make the socket");
  }
  socket_file_ = openat(directory_, wire::socket_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (const struct stat status = stat_of(socket_file_); !S_ISSOCK(status.st_mode) || status.st_nlink != 1) {
    shm::throw_error(Errc::unavailable, shown, "somebody replaced the socket; start again");
  }
  share(socket_file_);
  if (::listen(listener, SOMAXCONN) != 0) shm::throw_errno(shown, "listen");
  return listener;
}

// Opens a file to those who may write the directory. Errors are ignored: a step fails only on a file that
// another user's daemon made, and that daemon has shared it in the same way.
void RuntimeDirectory::share(int descriptor) const {
  const struct stat directory = stat_of(directory_);
  const std::string file = path_of(descriptor);
  const bool same_group = chown(file.c_str(), directory.st_uid, directory.st_gid) == 0 ||
                          chown(file.c_str(), static_cast<uid_t>(-1), directory.st_gid) == 0 ||
                          stat_of(descriptor).st_gid == directory.st_gid;
  // The sticky bit keeps systemd-tmpfiles from cleaning the file away.
  if (const mode_t mode = stat_of(descriptor).st_mode; (mode & S_ISVTX) == 0)
    chmod(file.c_str(), mode | S_ISVTX);
  constexpr const char* acl_name = "system.posix_acl_access";
  std::array<char, 4096> acl{};
  const ssize_t acl_size = getxattr(path_of(directory_).c_str(), acl_name, acl.data(), acl.size());
  if (acl_size > 0 && same_group) {
    setxattr(file.c_str(), acl_name, acl.data(), static_cast<std::size_t>(acl_size), 0);
    return;
  }
  removexattr(file.c_str(), acl_name);  // Inherited from a default ACL.
  mode_t writers = S_IWUSR | (directory.st_mode & (S_IWGRP | S_IWOTH));
  if (!same_group && (writers & S_IWOTH) == 0) writers = S_IWUSR;
  chmod(file.c_str(), S_ISVTX | writers | writers << 1);
}

void RuntimeDirectory::check() const {
  if (is_replaced(AT_FDCWD, path_.c_str(), directory_)) {
    shm::throw_error(Errc::removed, path_.native(),
                     "the daemon's directory was deleted or replaced; start it again");
  }
  if (is_replaced(directory_, lock_name, lock_) || is_replaced(directory_, wire::socket_name, socket_file_)) {
    shm::throw_error(Errc::removed, path_.native(),
                     "the daemon's socket or lock was deleted or replaced; start it again");
  }
  share(socket_file_);
}

void RuntimeDirectory::unlink_socket() const { unlinkat(directory_, wire::socket_name, 0); }

}  // namespace convene::daemon
