#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "shm/segment/file.hpp"

namespace convene::shm {

/// Where objects live, checked to be a directory on a tmpfs.
class Directory {
 public:
  /// `chosen`, else $CONVENE_DIR, else the user's default. It need not exist.
  static Directory find(const std::filesystem::path& chosen);
  /// The same, made (private) if it is missing.
  static Directory make(const std::filesystem::path& chosen);

  /// Whether neither the caller nor the environment named it.
  [[nodiscard]] bool is_default() const { return is_default_; }
  [[nodiscard]] bool exists() const { return S_ISDIR(status_.st_mode); }
  /// Absolute, so that handles survive a change of the working directory.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const struct stat& status() const { return status_; }

  /// Throws `invalid_argument` for a bad name.
  [[nodiscard]] std::string path_of(std::string_view name) const;

  /// The regular files that have no leading dot, in no order.
  [[nodiscard]] std::vector<std::string> names() const;

  /// How many entries it had when it was found, without reading it.
  [[nodiscard]] std::size_t size() const;

  /// A new file that is not yet at `path`, open to exactly those who may write the directory. It has the
  /// sticky bit, which keeps systemd-tmpfiles from deleting it for its age. It has a hidden name meanwhile
  /// only if the file system has no unnamed files.
  [[nodiscard]] File new_file(std::string path) const;
  /// Deletes such files whose makers were killed long ago.
  void delete_abandoned_files() const;

  [[nodiscard]] bool may_delete(const File& file) const;

  /// Gives a `new_file` its path. False if that exists.
  [[nodiscard]] static bool link(File& file);

 private:
  [[nodiscard]] std::vector<std::string> all_names() const;

  std::string path_;
  struct stat status_ {};
  bool is_default_ = false;
};

}  // namespace convene::shm
