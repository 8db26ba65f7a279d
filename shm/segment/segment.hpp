#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "shm/segment/directory.hpp"
#include "shm/segment/file.hpp"
#include "shm/segment/kept_file.hpp"
#include "shm/segment/layout.hpp"

namespace convene::shm {

/// What a new segment starts with.
struct Blueprint {
  Identity identity{};  // The checksum is filled in, the id if it is 0, and the format that the rest needs.
  u64 word = 0;
  const void* value = nullptr;
  i64 size = 0;
  std::span<const std::string> members{};  // The caller keeps them until the object is made.
  std::chrono::nanoseconds replace_within{};
  u32 slots = 1;  // How many have memory from the start.
};

/// Throws `limit_reached` where the kernel would answer a file of this size with SIGXFSZ.
void check_file_size_limit(std::string_view path, std::size_t size);

/// The mapping of a file that was checked to be a segment. Only the part in use is mapped, since `mlockall`
/// gives memory to every mapped page, and `ulimit -v` counts it.
class Segment {
 public:
  /// A whole segment in a file that has no name yet.
  static File build(const Directory& directory, std::string_view path, const Blueprint& blueprint, u64 life);

  /// Checks that the file is a segment, before anything maps it. Throws `corrupt` or `incompatible`.
  static Identity read_identity(File& file);

  Segment(File& file, const Identity& identity, bool writable);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string directory() const { return path_.substr(0, path_.rfind('/')); }
  [[nodiscard]] Inode inode() const { return inode_; }
  /// A private copy, so that a scribble cannot move the parts.
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] Kind kind() const { return identity_.kind; }

  /// Whether the header still has that identity. A truncated file, which reads as zeros, does not.
  [[nodiscard]] bool is_intact() const;
  /// Call between reading a segment that others may have damaged and trusting the result.
  void check_intact() const;
  /// Makes the object `incompatible` to programs that do not know that format, for good.
  void extend_format(u32 format) const;

  [[nodiscard]] bool is_removed() const { return header().life.load() == life_ended || nameless_.load(); }
  void check_not_removed() const {
    if (is_removed()) throw_removed();
  }
  /// Also notices a file that was deleted or overwritten behind our backs. One system call.
  void check_file();
  /// For fast paths: like `check_not_removed`, but a user also looks for the file once in each second. `now`
  /// is `std::time`, the cheapest clock there is.
  void check_file_lately(std::time_t now = std::time(nullptr)) {
    if (now != checked_at_.load(std::memory_order_relaxed)) look_for_file(now);
    check_not_removed();
  }

  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(base_); }
  [[nodiscard]] std::byte* value() const { return base_ + offsets_.value; }
  [[nodiscard]] std::byte* backup() const { return base_ + offsets_.backup; }
  [[nodiscard]] u32 capacity() const { return std::min(header().capacity.load(), max_slots); }

  /// Throws `corrupt` for a number that is out of range. The reference stays good, but the slot may have
  /// another address at the next call.
  [[nodiscard]] Slot& slot(u32 number) const {
    if (number - 1 >= capacity()) throw_corrupt("a slot number is out of range");
    const View* view = view_.load(std::memory_order_acquire);
    return (number <= view->mapped ? view : widen(number))->slots[number - 1];
  }
  [[nodiscard]] Cell cell(u32 number) const { return Cell::from(slot(number).cell.value()); }

  /// Reserves pages for at least `wanted` slots. False if the tmpfs is full.
  [[nodiscard]] bool grow(u32 wanted) const;

  /// The file again, by its path. Empty if the path no longer leads to it.
  [[nodiscard]] File reopen(int flags) const;
  /// The same, but throws `removed`.
  [[nodiscard]] File open_again(int flags);

  /// The descriptor that was kept, if there still is one.
  [[nodiscard]] const File* kept_file() const { return kept_.get(); }
  /// False if the file was deleted or renamed. A path that this process can no longer follow is not that.
  [[nodiscard]] bool has_name() const;

  [[noreturn]] void throw_corrupt(std::string_view symptom) const;

  /// Lets go of the mappings and the descriptor, and so of the locks of their description.
  void unmap();

 protected:
  /// Keeps the mapped `file` open, in case the process loses the path by `setuid` or `chroot`.
  void keep(File file);

 private:
  struct Mapping;

  void look_for_file(std::time_t now);
  [[noreturn]] void throw_removed() const;

  // A mapping from the start of the file. As the table grows, wider ones are added. The narrower ones stay,
  // since other threads may be using them.
  struct View {
    Slot* slots = nullptr;
    u32 mapped = 0;  // How many slots it covers.
    const View* narrower = nullptr;
  };

  [[nodiscard]] const View* widen(u32 slots) const;
  [[nodiscard]] std::byte* start_of(const View& view) const;

  std::byte* base_ = nullptr;
  View first_view_;
  mutable std::atomic<const View*> view_{&first_view_};  // The widest.
  std::atomic<bool> nameless_{false};  // Private, since the name may be hidden from this process alone.
  std::atomic<std::time_t> checked_at_{std::time(nullptr)};
  Identity identity_;
  Offsets offsets_;
  Inode inode_;
  std::string path_;
  std::string name_;
  std::unique_ptr<Mapping> mapping_;
  KeptFile kept_;
  std::optional<Inode> root_;  // The process's root directory, as of `keep`.
};

}  // namespace convene::shm
