#include "shm/base/directory_location.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "shm/base/text.hpp"

namespace convene::shm {

DirectoryLocation locate_directory(const std::filesystem::path& chosen) {
  DirectoryLocation directory;
  std::string& path = directory.path;
  const char* configured = secure_getenv("CONVENE_DIR");
  path = chosen.empty() && configured != nullptr ? configured : chosen.native();
  const bool is_default = directory.is_default = path.empty();
  if (is_default) path = "/dev/shm/convene-" + std::to_string(geteuid());
  if (path.find('\0') != std::string::npos) {
    throw_error(Errc::invalid_argument, path, "the directory's path has a NUL byte; remove it");
  }
  if (path.front() != '/') {
    std::error_code error;
    const std::string absolute = std::filesystem::absolute(path, error);
    if (error)
      throw_error(Errc::invalid_argument, path, "the working directory is gone; give an absolute path");
    path = absolute;
  }
  while (path.size() > 1 && path.back() == '/') path.pop_back();

  if (fstatat(AT_FDCWD, path.c_str(), &directory.status, is_default ? AT_SYMLINK_NOFOLLOW : 0) != 0) {
    if (errno != ENOENT) throw_errno(path, "look at the directory");
    return directory;
  }
  if (is_default && directory.status.st_uid != geteuid()) {
    throw_error(Errc::permission_denied, path,
                "the default directory belongs to uid " + std::to_string(directory.status.st_uid) +
                    "; have it removed, or set CONVENE_DIR");
  }
  return directory;
}

}  // namespace convene::shm
