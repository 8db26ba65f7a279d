#pragma once

#include "shm/segment/file.hpp"

namespace convene::shm {

/// A descriptor that stays open in the user's program, for when `setuid` or `chroot` has put the file's path
/// out of reach. Only a few are kept, and nothing depends on one: the program may close it, and reuse its
/// number.
class KeptFile {
 public:
  KeptFile() = default;
  KeptFile(const KeptFile&) = delete;
  KeptFile& operator=(const KeptFile&) = delete;
  ~KeptFile() { close(); }

  /// Does nothing if the process keeps its share already: 64, or a sixteenth of `ulimit -n` if that is less.
  void keep(File file);
  void close();

  /// Null if none was kept, or the program has closed it. One system call.
  [[nodiscard]] const File* get() const;

 private:
  [[nodiscard]] off_t mark() const;

  File file_;
};

}  // namespace convene::shm
