#include "client/local/users.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "client/local/job.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::detail {
namespace {

constexpr std::chrono::milliseconds search_time{200};

// The device and the inode, as a line of a memory map has them.
std::string as_mapped(const struct stat& file) {
  std::array<char, 64> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), " %02x:%02x %ju ", major(file.st_dev),
                                  minor(file.st_dev), std::uintmax_t{file.st_ino}));
  return text.data();
}

}  // namespace

std::vector<User> users_of(std::string_view name, const std::filesystem::path& directory, std::size_t most) {
  const shm::NoCancellation no_cancellation;
  const shm::File file(
      open(shm::Directory::find(directory).path_of(name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), {});
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0 || !shm::has_users(file)) return {};

  const std::string mapped = as_mapped(status);
  const Deadline give_up = Clock::now() + search_time;
  std::vector<User> users;
  const auto visit = [&](pid_t pid) {
    if (users.size() >= most || Clock::now() > give_up) return;
    if (memory_map_of(pid).find(mapped) == std::string::npos) return;
    // Helpers share their starter's memory, and the daemon maps objects without keeping them alive.
    const ProcEntry process(ProcId{pid});
    if (process && !is_helper(process) && process.name() != "convened")
      users.push_back({pid, "pid " + std::to_string(pid) + " [" + printable(process.name()) + "]"});
  };
  visit(static_cast<pid_t>(own_proc_id()));
  if (users.empty()) for_each_numbered_entry(AT_FDCWD, "/proc", visit);
  return users;
}

std::string memory_map_of(pid_t pid) {
  std::string text;
  const shm::File file(open(("/proc/" + std::to_string(pid) + "/maps").c_str(), O_RDONLY | O_CLOEXEC), {});
  std::array<char, 4096> block{};
  for (ssize_t size = 0; file && (size = read(file.descriptor(), block.data(), block.size())) > 0;)
    text.append(block.data(), static_cast<std::size_t>(size));
  return text;
}

}  // namespace convene::detail
