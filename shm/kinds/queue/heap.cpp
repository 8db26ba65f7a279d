#include "shm/kinds/queue/heap.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "shm/base/cancellation.hpp"

namespace convene::shm::queue {
namespace {

u64 heap_start(const Segment& segment) {
  return round_up(Offsets(segment.identity()).end_of(max_slots), 1 << 20);
}

const File& file_of(Segment& segment, int flags, File& opened) {
  const File* kept = segment.kept_file();
  return kept != nullptr ? *kept : opened = segment.open_again(flags);
}

}  // namespace

u64 Heap::length_in(const File& file) const {
  return std::max(static_cast<u64>(file.current_status().st_size), heap_start(segment_)) -
         heap_start(segment_);
}

const Heap::View* Heap::widen(u64 address, u64 length) {
  File opened;
  const File& file = file_of(segment_, O_RDWR, opened);
  const u64 whole = length_in(file);
  if (length > whole || address > whole - length || address % sizeof(u64) != 0)
    segment_.throw_corrupt("an item lies outside the file");
  auto wider = std::make_unique<View>(View{nullptr, whole, view_});
  void* start = mmap(nullptr, whole, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(),
                     static_cast<off_t>(heap_start(segment_)));
  if (start == MAP_FAILED) throw_errno(segment_.path(), "map its items");
  wider->start = static_cast<char*>(start);
  while (!view_.compare_exchange_weak(wider->narrower, wider.get())) {
  }
  return wider.release();
}

void Heap::unmap() {
  for (const View* view = view_.exchange(&no_view); view != &no_view;) {
    munmap(view->start, view->length);
    delete std::exchange(view, view->narrower);
  }
}

// At least doubles, so there are few views.
void Heap::extend_to(u64 length) {
  if (length <= view_.load()->length) return;
  File opened;
  const File& file = file_of(segment_, O_RDWR, opened);
  const u64 had = length_in(file);
  if (length <= had) return;
  const u64 size = heap_start(segment_) + std::max({length, 2 * had, u64{1} << 20});
  check_file_size_limit(segment_.path(), size);
  if (ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0) throw_errno(segment_.path(), "grow it");
}

bool Heap::reserve(u64 address, u64 length) {
  if (TEMP_FAILURE_RETRY(madvise(at(address, length), length, MADV_POPULATE_WRITE)) == 0) return true;
  if (errno != EFAULT) throw_errno(segment_.path(), "grow it");
  discard(address, length);
  return false;
}

// If this is refused, as for locked memory, the pages only stay.
void Heap::discard(u64 address, u64 length) { madvise(at(address, length), length, MADV_REMOVE); }

HeapReader::HeapReader(Segment& segment)
    : file_(file_of(segment, O_RDONLY, opened_)), start_(heap_start(segment)) {}

std::string HeapReader::bytes(u64 address, u64 length) const {
  const NoCancellation no_cancellation;
  std::string read(length, '\0');
  std::ignore = pread(file_.descriptor(), read.data(), length, static_cast<off_t>(start_ + address));
  return read;
}

u64 HeapReader::word(u64 address) const {
  u64 value = 0;
  std::memcpy(&value, bytes(address, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace convene::shm::queue
