#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

namespace convene::daemon {

/// The daemon's lock, socket and other files in the directory that it serves. The lock keeps a second daemon
/// out until the process ends.
class RuntimeDirectory {
 public:
  /// Throws `already_exists` if another daemon runs on it.
  explicit RuntimeDirectory(std::filesystem::path directory);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Differs between any two directories, also of different hosts, and outlasts a restart.
  [[nodiscard]] std::string id() const;

  /// Opens or makes one of the daemon's files, open to exactly those who may write the directory.
  [[nodiscard]] int open_file(const char* name, mode_t type = S_IFREG) const;

  /// Listens on the directory's socket, with the same access. Returns the descriptor.
  int listen();

  /// Follows a change of the directory's permissions. Throws `removed` if the directory, the socket or the
  /// lock is no longer under its name, since nobody can reach this daemon any more, or a second one could
  /// start.
  void check() const;

  void unlink_socket() const;

 private:
  void share(int descriptor) const;

  std::filesystem::path path_;
  int directory_;
  int lock_ = -1;
  int socket_file_ = -1;  // O_PATH.
};

}  // namespace convene::daemon
