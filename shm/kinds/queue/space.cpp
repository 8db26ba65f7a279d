#include "shm/kinds/queue/space.hpp"

#include <unistd.h>

#include <bit>

namespace convene::shm::queue {
namespace {

u64 page_size() { return static_cast<u64>(getpagesize()); }

}  // namespace

u64 Space::class_of(u64 extent) {
  const u64 size_class = heap_.extent(extent).size_class;
  if (size_class >= size_classes) store_.throw_corrupt("an extent has no known size");
  return size_class;
}

void Space::push(Transaction& change, Atomic& list, u64 extent) {
  change.set(extent, &Extent::next, list);
  change.set(list, extent);
}

u64 Space::allocate(Transaction& change, u64 size) {
  size = std::bit_ceil(std::max(size, page_size()));
  const auto size_class = static_cast<u64>(std::countr_zero(size));
  if (const u64 extent = control_.warm.at(size_class); extent != 0) {
    change.set(control_.warm[size_class], heap_.extent(extent).next);
    change.set(control_.spare, control_.spare - heap_.extent(extent).memory);
    return extent;
  }
  if (const u64 extent = control_.cold[size_class]; extent != 0) {
    change.set(control_.cold[size_class], heap_.extent(extent).next);
    return extent;
  }
  const u64 extent = std::max(control_.heap_used.load(), page_size());
  if (control_.heap_used != 0) static_cast<void>(heap_.at(extent, 0));  // Checks that it is in the file.
  heap_.extend_to(extent + size);
  if (!heap_.reserve(extent, page_size())) return 0;
  heap_.extent(extent).size_class = size_class;
  heap_.extent(extent).memory = page_size();
  change.set(control_.heap_used, extent + size);
  return extent;
}

u64 Space::give_memory(u64 extent, u64 size) {
  const u64 had = heap_.extent(extent).memory;
  if (size <= had) return had;
  size = round_up(size, page_size());
  return heap_.reserve(extent + had, size - had) ? size : 0;
}

void Space::discard(Transaction& change, u64 extent) {
  heap_.extent(extent).memory = page_size();  // First, since it must never promise too much.
  heap_.discard(extent + page_size(), (u64{1} << class_of(extent)) - page_size());
  push(change, control_.cold[class_of(extent)], extent);
}

// Consumers only ever push onto `freed`, and its count tells how many are new. Each step is a transaction, so
// whoever comes after a death first finishes the batch that was begun.
void Space::collect(u64 spare) {
  const u64 freed = control_.freed;
  for (u64 steps = 0; steps <= heap_.most_extents(); ++steps) {
    const u64 extent = ExtentStack::top(control_.to_collect);
    const u64 left = ExtentStack::Count::get(control_.to_collect);
    const u64 count = ExtentStack::Count::get(freed);
    Transaction change(store_, Side::put);
    if (left != 0) {
      change.set(control_.to_collect, ExtentStack::pack(heap_.extent(extent).next, left - 1));
      push(change, control_.warm[class_of(extent)], extent);
      change.set(control_.spare, control_.spare + heap_.extent(extent).memory);
    } else if (count != control_.collected) {
      change.set(control_.to_collect, ExtentStack::pack(ExtentStack::top(freed), count - control_.collected));
      change.set(control_.collected, count);
    } else {
      break;
    }
    change.commit();
  }
  trim(spare);
}

// Takes the classes in turn, so that one which is no longer used cannot keep all the spare memory. An extent
// leaves the count before it loses its pages, and the list afterwards, so a death here leaks nothing.
void Space::trim(u64 spare) {
  for (u64 steps = 0; control_.spare > spare && steps < size_classes * heap_.most_extents(); ++steps) {
    Atomic& list = control_.warm[++control_.last_trimmed % size_classes];
    const u64 extent = list;
    if (extent == 0) continue;
    Transaction uncount(store_, Side::put);
    uncount.set(control_.spare, control_.spare - heap_.extent(extent).memory + page_size());
    uncount.set(extent, &Extent::memory, page_size());
    uncount.commit();
    Transaction change(store_, Side::put);
    change.set(list, heap_.extent(extent).next);
    change.set(control_.spare, control_.spare - page_size());
    discard(change, extent);
    change.commit();
  }
}

}  // namespace convene::shm::queue
