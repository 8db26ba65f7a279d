#include "shm/owner/processes.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <vector>

#include "shm/base/client_support.hpp"
#include "shm/owner/fork.hpp"
#include "shm/segment/file.hpp"

namespace convene::shm {
namespace {

namespace fs = std::filesystem;

// The inode of this process's pid namespace, or 0.
u64 pid_namespace() {
  using Owner = Bits<32, 32>;
  using Number = Bits<0, 32>;
  static constinit std::atomic<u64> known{0};
  const u64 last = known;
  if (Owner::get(last) == this_process()) return Number::get(last);
  // A child that can see its parent is in the same namespace, which spares each fork a lookup in /proc.
  u64 number = Owner::get(last) + 1 == this_process() && getppid() != 0 ? Number::get(last) : 0;
  if (struct stat status{}; number == 0 && stat("/proc/self/ns/pid", &status) == 0) number = status.st_ino;
  known = Owner::put(this_process()) | Number::put(number);
  return Number::get(number);
}

struct ThreadStatus {
  bool zombie;
  long threads;  // Of its process.
  bool has_memory;
  int exit_status;
  u64 start_tick;
};

// Empty if it cannot be read.
std::string read_proc_file(const fs::path& path) {
  const NoCancellation no_cancellation;
  std::array<char, 2048> bytes{};
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC), {});
  return file && read(file.descriptor(), bytes.data(), bytes.size() - 1) > 0 ? bytes.data() : "";
}

// Whether /proc is of our pid namespace.
bool is_our_proc() {
  std::error_code error;
  return fs::read_symlink("/proc/self", error) == std::to_string(getpid());
}

using MomentPid = Bits<0, 22>;
using MomentTick = Bits<22, 42>;

// Empty if the thread is gone, or hidden from us.
std::optional<ThreadStatus> read_status(const fs::path& thread) {
  const std::string line = read_proc_file(thread / "stat");
  std::istringstream after_name(line.substr(line.rfind(')') + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(after_name), {});
  const auto field = [&](std::size_t number) { return fields[number - 3]; };  // As proc(5) numbers them.
  if (fields.size() < 50) return std::nullopt;
  return ThreadStatus{field(3) == "Z", std::stol(field(20)), field(23) != "0", std::stoi(field(52)),
                      std::stoull(field(22))};
}

}  // namespace

u64 process_tag(u64 seat, pid_t pid) {
  const u64 space = pid_namespace();
  // The multiplier is odd, so two seats never give the same tag to one pid.
  return space == 0 ? 0 : seat * 0x9e37'79b9'7f4a'7c15 ^ (space << 32 | static_cast<u32>(pid));
}

// glibc gives every thread a list of robust mutexes, and the kernel drops it as the thread begins to exit.
std::optional<robust_list_head*> robust_list_of(pid_t pid) {
  robust_list_head* list = nullptr;
  std::size_t size = 0;
  if (syscall(SYS_get_robust_list, pid, &list, &size) != 0 && errno != ESRCH) return std::nullopt;
  return list;
}

// A thread that has let go of its memory never runs again, and starts no other. A listing may miss threads,
// so the kernel's count is read afterwards. If that many of the listed ones are then still there, none was
// missed.
std::optional<int> exit_under_way(pid_t pid) {
  const NoCancellation no_cancellation;
  if (!is_our_proc()) return std::nullopt;
  std::error_code error;
  const fs::path process = "/proc/" + std::to_string(pid);
  std::vector<fs::path> ended;
  bool exiting = false;  // A zombie is past that, and has given up its seats.
  for (fs::directory_iterator thread(process / "task", error), end; !error && thread != end;
       thread.increment(error)) {
    // Reading a status borrows the thread's memory, and whoever lets go last must free all of it. This link
    // shows without that whether the thread still has any.
    if (std::error_code gone; !fs::read_symlink(thread->path() / "exe", gone).empty()) return std::nullopt;
    const std::optional<ThreadStatus> seen = read_status(thread->path());
    if (!seen) continue;
    if (seen->has_memory) return std::nullopt;
    exiting = exiting || !seen->zombie;
    ended.push_back(thread->path());
  }
  const std::optional<ThreadStatus> counted = read_status(process);
  const auto is_still_ended = [](const fs::path& thread) {
    const std::optional<ThreadStatus> seen = read_status(thread);
    return seen && !seen->has_memory;
  };
  const bool all_ended =
      counted && counted->threads > 0 && std::ranges::count_if(ended, is_still_ended) >= counted->threads;
  return all_ended && exiting ? std::optional(counted->exit_status) : std::nullopt;
}

// The kernel sets the flag as it kills the other threads, so none of them runs again.
std::optional<int> core_dump_under_way(pid_t pid) {
  const fs::path process = "/proc/" + std::to_string(pid);
  if (read_proc_file(process / "status").find("\nCoreDumping:\t1") == std::string::npos || !is_our_proc())
    return std::nullopt;
  const std::optional<ThreadStatus> seen = read_status(process);
  return seen ? seen->exit_status : 0;
}

u64 Moment::ago(std::chrono::nanoseconds age) {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  const i64 since_boot = std::max<i64>(0, now.tv_sec * 1'000'000'000 + now.tv_nsec - age.count());
  return MomentTick::put(static_cast<u64>(since_boot / (1'000'000'000 / sysconf(_SC_CLK_TCK))));
}

// The last field of that file is the pid that was given out last.
u64 Moment::now() {
  const std::string load = read_proc_file("/proc/loadavg");
  return ago({}) | MomentPid::put(std::strtoull(load.c_str() + (load.rfind(' ') + 1), nullptr, 10));
}

u64 Moment::start_of_this_process() {
  const std::optional<ThreadStatus> own = read_status("/proc/self");
  return own ? MomentTick::put(own->start_tick) | MomentPid::put(static_cast<u64>(getpid())) : 0;
}

}  // namespace convene::shm

std::chrono::nanoseconds convene::detail::process_age() {
  using shm::Moment, shm::MomentTick;
  const shm::u64 start = Moment::start_of_this_process();
  if (start == 0) return forever;
  const auto ticks = static_cast<shm::i64>(MomentTick::get(Moment::ago({})) + 1 - MomentTick::get(start));
  return std::chrono::nanoseconds(std::chrono::seconds(1)) / sysconf(_SC_CLK_TCK) * ticks;
}
