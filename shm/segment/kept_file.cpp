#include "shm/segment/kept_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace convene::shm {
namespace {

constinit std::atomic<rlim_t> files_kept{0};

rlim_t share_of_descriptors() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::min<rlim_t>(64, descriptors.rlim_cur / 16);
}

}  // namespace

// The file's position is otherwise unused, and no other description in the process stands at this one.
off_t KeptFile::mark() const { return off_t{1} << 62 | static_cast<off_t>(std::uintptr_t(this) >> 3); }

void KeptFile::keep(File file) {
  if (files_kept >= share_of_descriptors()) return;
  // Where a standard stream is closed, the program's output must not end up in the file.
  if (file.descriptor() <= STDERR_FILENO)
    file = File(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), file.path());
  if (lseek(file.descriptor(), mark(), SEEK_SET) != mark()) return;
  ++files_kept;
  file_ = std::move(file);
}

void KeptFile::close() {
  if (!file_) return;
  if (get() == nullptr) file_.release();
  file_ = {};
  --files_kept;
}

const File* KeptFile::get() const {
  return file_ && lseek(file_.descriptor(), 0, SEEK_CUR) == mark() ? &file_ : nullptr;
}

}  // namespace convene::shm
