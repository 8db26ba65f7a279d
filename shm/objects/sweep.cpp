#include "shm/objects/sweep.hpp"

#include <fcntl.h>

#include "shm/objects/lifetime.hpp"

namespace convene::shm {
namespace {

constexpr i64 sweep_interval_ns = 60'000'000'000;
// In a directory up to this size, objects that have a name of the user's wait for their next lookup.
constexpr std::size_t small_directory = 32;
// A larger one is swept so rarely that a process looks at this many files on average.
constexpr std::size_t files_per_process = 16;

template <class Filter>
std::size_t sweep_if(const Directory& directory, Filter wanted) {
  std::size_t deleted = 0;
  ignoring_errors([&] {  // One may be allowed to create objects, but not to list them.
    directory.delete_abandoned_files();
    for (const std::string& name : directory.names()) {
      if (!wanted(name)) continue;
      ignoring_errors([&] {  // The file may not be ours to use.
        // Leaves the dead of an object in use to its users.
        const File file = File::open(directory.path_of(name), O_RDONLY);
        if (file && !file.is_locked(open_byte) && maintain(directory, name).deleted) ++deleted;
      });
    }
  });
  return deleted;
}

}  // namespace

std::size_t sweep(const Directory& directory) {
  return sweep_if(directory, [](std::string_view) { return true; });
}

// Files are left behind by processes that die, so one sweep for each process keeps pace with them.
void sweep_now_and_then(const Directory& directory) {
  static constinit std::atomic<u64> last_turn{0};
  const u64 turn = u64{this_process()} << 32 | static_cast<u32>(now_ns() / sweep_interval_ns);
  if (last_turn.exchange(turn) == turn) return;
  if (directory.size() <= small_directory) {
    sweep_if(directory, is_unique_name);
  } else if (random_number() % directory.size() < files_per_process) {
    sweep(directory);
  }
}

}  // namespace convene::shm
