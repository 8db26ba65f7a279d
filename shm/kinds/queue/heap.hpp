#pragma once

#include "shm/kinds/queue/layout.hpp"
#include "shm/segment/segment.hpp"

namespace convene::shm::queue {

/// This process's mappings of a Queue's heap. Addresses count from the heap's start, and 0 is none.
class Heap {
 public:
  explicit Heap(Segment& segment) : segment_(segment) {}
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;
  ~Heap() { unmap(); }

  /// Throws `corrupt` unless all these bytes are in the file. The pointer stays good until `unmap`.
  [[nodiscard, gnu::always_inline]] char* at(u64 address, u64 length) {
    const View* view = view_.load(std::memory_order_acquire);
    if (length > view->length || address > view->length - length || address % sizeof(u64) != 0) [[unlikely]]
      view = widen(address, length);
    return view->start + address;
  }
  [[nodiscard, gnu::always_inline]] Atomic& word(u64 address) {
    return *reinterpret_cast<Atomic*>(at(address, sizeof(u64)));
  }
  [[nodiscard, gnu::always_inline]] Extent& extent(u64 address) {
    if (address % alignof(Extent) != 0) segment_.throw_corrupt("an extent is misplaced");
    return *reinterpret_cast<Extent*>(at(address, sizeof(Extent)));
  }
  /// The item of the record at `position`.
  [[nodiscard, gnu::always_inline]] std::string_view item(Position position) {
    const u64 length = word(position.address()).load(std::memory_order_relaxed);
    return {at(position.address() + Record::header, length), length};
  }

  /// More than any list of extents that was reached through this heap can have.
  [[nodiscard]] u64 most_extents() const { return view_.load()->length / 4096 + 1; }

  /// Lengthens the file. Needs the put lock, so that nobody shortens it.
  void extend_to(u64 length);
  /// Gives memory to whole pages, or to none of them if the tmpfs is full.
  [[nodiscard]] bool reserve(u64 address, u64 length);
  /// Takes it away again.
  void discard(u64 address, u64 length);

  void unmap();

 private:
  // As the file grows, wider views are added. The narrower ones stay, since items are read where they lie.
  struct View {
    char* start;
    u64 length;
    const View* narrower;
  };
  static constexpr View no_view{};

  [[nodiscard, gnu::cold]] const View* widen(u64 address, u64 length);
  [[nodiscard]] u64 length_in(const File& file) const;

  Segment& segment_;
  std::atomic<const View*> view_{&no_view};  // The widest.
};

/// Reads a heap without a lock. Unlike a mapping, it comes to no harm where the memory has just been taken
/// away.
class HeapReader {
 public:
  explicit HeapReader(Segment& segment);

  /// What is not in the file reads as zeros.
  [[nodiscard]] std::string bytes(u64 address, u64 length) const;
  [[nodiscard]] u64 word(u64 address) const;

 private:
  File opened_;
  const File& file_;
  u64 start_;
};

}  // namespace convene::shm::queue
