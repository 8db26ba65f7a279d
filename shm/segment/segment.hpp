#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "shm/segment/directory.hpp"
#include "shm/segment/file.hpp"
#include "shm/segment/layout.hpp"

namespace convene::shm {

/// What a new segment starts with.
struct Blueprint {
  Identity identity{};  // The checksum is filled in, and the id if it is 0.
  u64 word = 0;
  const void* value = nullptr;
};

/// The mapping of a file that was checked to be a segment. It keeps no descriptor open.
class Segment {
 public:
  /// A whole segment in a file that has no name yet.
  static File build(const Directory& directory, std::string_view path, const Blueprint& blueprint, u64 life);

  /// Throws `corrupt` or `incompatible`.
  Segment(File& file, bool writable);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Inode inode() const { return inode_; }
  /// A private copy, so that a scribble cannot move the parts.
  [[nodiscard]] const Identity& identity() const { return identity_; }

  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(base_); }
  [[nodiscard]] std::byte* value() const { return base_ + offsets_.value; }
  [[nodiscard]] std::byte* backup() const { return base_ + offsets_.backup; }
  [[nodiscard]] u32 capacity() const { return std::min(header().capacity.load(), max_slots); }

  /// Throws `corrupt` for a number that is out of range.
  [[nodiscard]] Slot& slot(u32 number) const {
    if (number - 1 >= capacity()) throw_corrupt("a slot number is out of range");
    return reinterpret_cast<Slot*>(base_ + offsets_.slots)[number - 1];
  }
  [[nodiscard]] Cell cell(u32 number) const { return Cell::from(slot(number).cell.value()); }

  /// Reserves pages for at least `wanted` slots. False if the tmpfs is full.
  [[nodiscard]] bool grow(u32 wanted) const;

  /// The file again, by its path. Empty if the path no longer leads to it.
  [[nodiscard]] File reopen(int flags) const;

  [[noreturn]] void throw_corrupt(std::string_view symptom) const;

 protected:
  /// Lets go of the mapping, and so of the locks of its description.
  void unmap();

 private:
  struct Mapping;

  std::byte* base_ = nullptr;
  Identity identity_;
  Offsets offsets_;
  Inode inode_;
  std::string path_;
  std::string name_;
  std::unique_ptr<Mapping> mapping_;
};

}  // namespace convene::shm
