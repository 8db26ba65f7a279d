#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

namespace convene::shm {

/// Where the objects and the daemon's socket are.
struct DirectoryLocation {
  std::string path;  ///< Absolute.
  bool is_default = false;
  struct stat status {};  ///< All zero if nothing is there.
};

/// `chosen`, else $CONVENE_DIR, else the user's default. Anyone can make the default first, so it is refused
/// if it belongs to another user.
DirectoryLocation locate_directory(const std::filesystem::path& chosen);

}  // namespace convene::shm
