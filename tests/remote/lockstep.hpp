#pragma once

// A job whose ranks each need all ranks' last values. A mapped file stands in for the storage that hosts
// share.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace convene::test {

struct Lockstep {
  static constexpr std::size_t ranks = 4;
  using Values = std::array<std::uint64_t, ranks>;

  static std::uint64_t next(const Values& last, std::size_t rank, std::uint64_t step) {
    std::uint64_t value = step * ranks + rank + 1;
    for (const std::uint64_t each : last) value = value * 0x9e37'79b9'7f4a'7c15 + each;
    return value;
  }

  /// Stays mapped for as long as the process lives.
  static Lockstep& in_file(const std::string& path) {
    const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const bool sized = ftruncate(file, sizeof(Lockstep)) == 0;
    void* memory = mmap(nullptr, sizeof(Lockstep), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (!sized || memory == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    return *static_cast<Lockstep*>(memory);
  }

  std::array<Values, 2> values;          ///< A step reads one and writes the other, so it can be done again.
  std::atomic<std::uint64_t> completed;  ///< As some rank saw last.
  std::atomic<bool> enough;
  std::atomic<std::uint64_t> steps;  ///< Set by rank 0 in the last step.
};

}  // namespace convene::test
