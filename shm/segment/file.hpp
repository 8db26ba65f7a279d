#pragma once

#include <sys/stat.h>

#include <compare>
#include <optional>
#include <string>
#include <utility>

#include "shm/segment/atomic_pair.hpp"

namespace convene::shm {

struct Inode {
  dev_t device = 0;
  ino_t number = 0;

  static Inode of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  auto operator<=>(const Inode&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
};

/// Whether `path` still leads to this inode.
bool is_at(const std::string& path, Inode inode);

/// An open file description. Its locks last until it is closed and its last mapping is gone. None of its
/// calls acts on a cancellation.
class File {
 public:
  /// Empty if there is no such file. Never follows a link or blocks, and throws `corrupt` unless the file is
  /// a regular one.
  static File open(const std::string& path, int flags);

  File() = default;
  /// Takes over a descriptor. `path` is for messages.
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  /// A new file under a temporary name, made from `pattern` as by `mkstemp`. The name is deleted by
  /// `drop_temporary_name`, or when the file is closed.
  static File temporary(std::string pattern, std::string path);
  void drop_temporary_name();

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Forgets the descriptor without closing it.
  void release() { descriptor_ = -1; }

  /// As of `open` or the last `refresh`.
  [[nodiscard]] const struct stat& status() const { return status_; }
  void refresh() { status_ = current_status(); }
  [[nodiscard]] struct stat current_status() const;

  /// `type` is F_RDLCK, F_WRLCK or F_UNLCK. False if another description is in the way.
  [[nodiscard]] bool try_lock(i64 byte, short type) const;
  /// Whether another description has this byte locked. Takes no lock.
  [[nodiscard]] bool is_locked(i64 byte) const { return locked_length(byte, 1).has_value(); }
  /// The whole length of one such lock that lies on any of these bytes.
  [[nodiscard]] std::optional<i64> locked_length(i64 byte, i64 length) const;
  static constexpr i64 to_the_end = 0;  ///< As a length.

 private:
  int descriptor_ = -1;
  std::string path_;
  std::string temporary_name_;
  struct stat status_ {};
};

}  // namespace convene::shm
