#include "shm/owner/seat_index.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace convene::shm {
namespace {

constexpr std::size_t index_files = 64;
constexpr u64 seats_in_a_row = 32;  // They share a file, so that a small crowd needs few.

// All objects of a directory share its index. Their ids are random, so their bytes lie far apart. A copy of a
// file has the same id, but another inode.
i64 index_byte(const Segment& segment, u64 seat) {
  return static_cast<i64>((segment.identity().id + (u64{segment.inode().number} << 42)) / 4 + seat);
}

std::size_t index_file(i64 byte) { return static_cast<u64>(byte) / seats_in_a_row % index_files; }

std::string index_path(const std::string& directory, std::size_t file) {
  return directory + "/.seats." + std::to_string(file);
}

// Runs `use(file)` if the file can be had. Without it, probes are only slower.
template <class Use>
void with_index_file(const std::string& path, Use use) {
  ignoring_errors([&] {
    if (const File file = File::open(path, O_RDONLY)) use(file);
  });
}

}  // namespace

File lock_in_index(const Segment& segment, u64 seat) {
  const i64 byte = index_byte(segment, seat);
  const std::string path = index_path(segment.directory(), index_file(byte));
  if (access(path.c_str(), F_OK) != 0) {
    File made = Directory::find(segment.directory()).new_file(path);
    static_cast<void>(Directory::link(made));
  }
  File file = File::open(path, O_RDONLY);
  return file && file.try_lock(byte, F_RDLCK) ? std::move(file) : File();
}

std::vector<u64> seats_in_index(const Segment& segment) {
  std::array<std::vector<u64>, index_files> by_file;
  for (u32 number = 1; number <= segment.capacity(); ++number) {
    const Cell cell = segment.cell(number);
    if (cell.needs_seat()) by_file.at(index_file(index_byte(segment, cell.seat))).push_back(cell.seat);
  }
  std::vector<u64> living;
  for (std::size_t number = 0; number < index_files; ++number) {
    std::vector<u64>& seats = by_file.at(number);
    if (seats.empty()) continue;
    std::ranges::sort(seats);
    seats.erase(std::unique(seats.begin(), seats.end()), seats.end());
    with_index_file(index_path(segment.directory(), number), [&](const File& file) {
      for (const u64 seat : seats) {
        // A longer lock is another program's.
        if (file.locked_length(index_byte(segment, seat), 1) == 1) living.push_back(seat);
      }
    });
  }
  return living;
}

void prune_index(const std::string& directory) {
  for (std::size_t number = 0; number < index_files; ++number) {
    with_index_file(index_path(directory, number), [](const File& file) {
      if (!file.locked_length(0, File::to_the_end)) unlink(file.path().c_str());
    });
  }
}

}  // namespace convene::shm
