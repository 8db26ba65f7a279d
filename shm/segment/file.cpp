#include "shm/segment/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "shm/base/cancellation.hpp"
#include "shm/base/text.hpp"

namespace convene::shm {
namespace {

struct flock byte_range(i64 byte, i64 length, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = length, .l_pid = 0};
}

}  // namespace

bool is_at(const std::string& path, Inode inode) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return Inode::of(status) == inode;
  if (errno != ENOENT && errno != ENOTDIR) throw_errno(path, "look at it");
  return false;
}

File File::open(const std::string& path, int flags) {
  const NoCancellation no_cancellation;
  File file(::open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY), path);
  if (file) {
    file.refresh();
    if (S_ISREG(file.status_.st_mode)) return file;
  } else if (errno == ENOENT) {
    return file;
  } else if (errno == EACCES) {
    throw_error(Errc::permission_denied, path,
                "cannot open it: Permission denied; to share objects between users, set CONVENE_DIR to a "
                "directory of mode 2770 whose group they are all in, such as the packaged /run/convene");
  } else if (errno != ELOOP && errno != EISDIR && errno != ENXIO) {
    throw_errno(path, "open it");
  }
  throw_error(Errc::corrupt, path,
              "it is not a regular file, so not a convene object; move it or use another name");
}

File File::temporary(std::string pattern, std::string path) {
  File file(mkostemp(pattern.data(), O_CLOEXEC), std::move(path));
  if (file) file.temporary_name_ = std::move(pattern);
  return file;
}

void File::drop_temporary_name() {
  if (!temporary_name_.empty()) unlink(temporary_name_.c_str());
  temporary_name_.clear();
}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  std::swap(temporary_name_, other.temporary_name_);
  std::swap(status_, other.status_);
  return *this;
}

File::~File() {
  if (descriptor_ < 0) return;
  const NoCancellation no_cancellation;
  drop_temporary_name();
  close(descriptor_);
}

struct stat File::current_status() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) throw_errno(path_, "look at it");
  return status;
}

bool File::try_lock(i64 byte, short type) const {
  struct flock range = byte_range(byte, 1, type);
  if (fcntl(descriptor_, F_OFD_SETLK, &range) == 0) return true;
  if (errno != EAGAIN) throw_errno(path_, "lock it");
  return false;
}

std::optional<i64> File::locked_length(i64 byte, i64 length) const {
  struct flock range = byte_range(byte, length, F_WRLCK);
  if (fcntl(descriptor_, F_OFD_GETLK, &range) != 0) throw_errno(path_, "probe its locks");
  return range.l_type != F_UNLCK ? std::optional(range.l_len) : std::nullopt;
}

}  // namespace convene::shm
