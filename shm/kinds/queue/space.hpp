#pragma once

#include "shm/kinds/queue/store.hpp"

namespace convene::shm::queue {

/// Hands out a Queue's extents. Capacity is counted in bytes of items and the file grows as it must, so an
/// item that has room always finds an extent. All but `give_memory` needs the put lock.
class Space {
 public:
  explicit Space(Store& store) : store_(store), control_(store.control()), heap_(store.heap()) {}

  /// An extent of at least `size` bytes, which is the caller's once it commits. Only its first page is sure
  /// to have memory. 0 if the tmpfs is full.
  [[nodiscard]] u64 allocate(Transaction& change, u64 size);
  /// Gives memory to the extent's first `size` bytes. Returns how many have it now, or 0 if the tmpfs is
  /// full.
  [[nodiscard]] u64 give_memory(u64 extent, u64 size);
  /// Takes the extent's memory at once, and frees it when the caller commits.
  void discard(Transaction& change, u64 extent);

  /// Takes over the extents that consumers have freed. Leaves at most `spare` bytes of memory in free ones.
  void collect(u64 spare);

 private:
  [[nodiscard]] u64 class_of(u64 extent);
  void push(Transaction& change, Atomic& list, u64 extent);
  void trim(u64 spare);

  Store& store_;
  Control& control_;
  Heap& heap_;
};

}  // namespace convene::shm::queue
