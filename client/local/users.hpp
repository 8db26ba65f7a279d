#pragma once

// Which processes keep an object alive. The object does not record them, since a fork makes one more without
// a call, so they are looked up in /proc. That is slow, and only for messages.

#include <sys/types.h>

#include <convene/export.hpp>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace convene::detail {

struct User {
  pid_t pid = 0;
  std::string description;  ///< Such as `pid 41 [python3]`, already `printable`.
};

/// At most `most` of the processes that have the object open, or only the caller if it is one. It misses
/// those that /proc hides, and gives up after a fraction of a second.
CONVENE_API std::vector<User> users_of(std::string_view name, const std::filesystem::path& directory,
                                       std::size_t most);

/// The text of /proc/PID/maps. Empty unless the process is our user's, or we are root.
CONVENE_API std::string memory_map_of(pid_t pid);

}  // namespace convene::detail
