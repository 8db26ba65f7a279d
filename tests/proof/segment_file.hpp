#pragma once

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "shm/segment/layout.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {

/// Makes a segment's file of its first bytes, as a fixture or the fuzzer has them. For a Queue, what follows
/// the first four pages is the start of its heap.
inline void write_segment_file(const std::filesystem::path& path, const std::string& bytes) {
  constexpr std::size_t queue_table = 4 * 4096;
  constexpr std::size_t mebibyte = 1 << 20;
  shm::Identity identity;
  if (bytes.size() < sizeof(shm::Header)) return test::write_file(path, bytes);
  std::memcpy(&identity, bytes.data(), sizeof identity);
  const std::size_t size = shm::Offsets(identity).end_of(shm::max_slots);
  const bool has_heap = identity.kind == Kind::queue && bytes.size() > queue_table;
  test::write_file(path, has_heap ? bytes.substr(0, queue_table) : bytes);
  std::filesystem::resize_file(path, has_heap ? shm::round_up(size, mebibyte) : size);
  if (!has_heap) return;
  std::ofstream(path, std::ios::app) << bytes.substr(queue_table);
  std::filesystem::resize_file(path, shm::round_up(size, mebibyte) + mebibyte);
}

}  // namespace convene::proof
