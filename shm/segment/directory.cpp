#include "shm/segment/directory.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <memory>

#include "shm/base/directory_location.hpp"
#include "shm/base/text.hpp"

namespace convene::shm {
namespace {

constexpr std::string_view temporary_prefix = ".new.";

// Elsewhere, as on overlayfs, a mapping may not keep a lock alive.
void require_tmpfs(const std::string& place, const std::string& directory) {
  struct statfs system {};
  if (statfs(place.c_str(), &system) != 0) throw_errno(directory, "look at the directory");
  if (system.f_type != TMPFS_MAGIC) {
    throw_error(Errc::invalid_argument, directory,
                "it is not on a tmpfs; use a directory under /dev/shm or /run");
  }
}

}  // namespace

Directory Directory::find(const std::filesystem::path& chosen) {
  const DirectoryLocation location = locate_directory(chosen);
  Directory directory;
  const std::string& path = directory.path_ = location.path;
  directory.is_default_ = location.is_default;
  directory.status_ = location.status;
  if (location.status.st_mode == 0) return directory;
  if (!directory.exists()) throw_error(Errc::invalid_argument, path, "it is not a directory; choose another");
  require_tmpfs(path, path);
  return directory;
}

Directory Directory::make(const std::filesystem::path& chosen) {
  Directory directory = find(chosen);
  if (directory.exists()) return directory;
  std::filesystem::path step;
  for (const auto& part : std::filesystem::path(directory.path_)) {
    const std::string parent = step;
    step /= part;
    if (access(step.c_str(), F_OK) == 0) continue;
    require_tmpfs(parent, directory.path_);
    if (mkdir(step.c_str(), S_IRWXU) == 0) {
      chmod(step.c_str(), S_IRWXU);  // Whatever the umask.
    } else if (errno != EEXIST) {
      throw_errno(directory.path_, "make the directory");
    }
  }
  return find(chosen);
}

std::string Directory::path_of(std::string_view name) const {
  check_name(name);
  return path_ + '/' + std::string(name);
}

std::vector<std::string> Directory::names() const {
  std::vector<std::string> names = all_names();
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  return names;
}

void Directory::delete_abandoned_files() const {
  constexpr std::time_t an_hour = 3600;  // A living maker needs less than a millisecond.
  for (const std::string& name : all_names()) {
    if (!name.starts_with(temporary_prefix)) continue;
    const std::string path = path_ + '/' + name;
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0 && status.st_mtime < std::time(nullptr) - an_hour)
      unlink(path.c_str());
  }
}

std::vector<std::string> Directory::all_names() const {
  std::vector<std::string> names;
  if (!exists()) return names;
  const auto close_stream = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close_stream)> stream(opendir(path_.c_str()));
  if (!stream) throw_errno(path_, "list the directory");
  while (const dirent* entry = readdir(stream.get())) {  // NOLINT(concurrency-mt-unsafe): our own stream.
    if (entry->d_type == DT_REG) names.emplace_back(entry->d_name);
  }
  return names;
}

std::size_t Directory::size() const {
  constexpr std::size_t bytes_per_entry = 20;  // What a tmpfs adds to a directory's size.
  return static_cast<std::size_t>(status_.st_size) / bytes_per_entry;
}

File Directory::new_file(std::string path) const {
  File file(open(path_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_ISVTX | S_IRUSR | S_IWUSR), path);
  if (!file && errno == EOPNOTSUPP)  // As in gVisor.
    file = File::temporary(path_ + '/' + std::string(temporary_prefix) + "XXXXXX", std::move(path));
  if (!file) throw_errno(path_, "make a file in the directory");
  file.refresh();
  const struct stat& made = file.status();

  // What root makes in a user's directory is the user's. Giving it away fails only for someone who is not
  // in the directory's group, and then the file stays private.
  const uid_t owner = made.st_uid == 0 ? status_.st_uid : made.st_uid;
  const bool for_group = (status_.st_mode & S_IWGRP) != 0;
  const gid_t group = for_group ? status_.st_gid : made.st_gid;
  const bool given =
      (owner == made.st_uid && group == made.st_gid) || fchown(file.descriptor(), owner, group) == 0;
  const mode_t mode = S_ISVTX | (for_group && given ? 0660 : 0600);
  if ((made.st_mode & ALLPERMS) != mode && fchmod(file.descriptor(), mode) != 0) {
    throw_errno(path_, "set a new file's mode");
  }
  return file;
}

bool Directory::may_delete(const File& file) const {
  const uid_t user = geteuid();
  const bool sticky = (status_.st_mode & S_ISVTX) != 0;
  if (sticky && user != 0 && user != status_.st_uid && user != file.status().st_uid) return false;
  return faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0;
}

bool Directory::link(File& file) {
  const std::string& path = file.path();
  bool linked = linkat(file.descriptor(), "", AT_FDCWD, path.c_str(), AT_EMPTY_PATH) == 0;
  if (!linked && errno != EEXIST) {
    // Before Linux 6.10 that takes a privilege, and the others need /proc.
    const std::string source = "/proc/thread-self/fd/" + std::to_string(file.descriptor());
    linked = linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!linked && errno != EEXIST) throw_errno(path, "give it its name");
  }
  file.drop_temporary_name();
  return linked;
}

}  // namespace convene::shm
