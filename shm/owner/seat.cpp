#include "shm/owner/seat.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/base/kinds.hpp"
#include "shm/owner/seat_index.hpp"

namespace convene::shm {
namespace {

constexpr std::size_t questions_before_index = 48;

}  // namespace

LooseSeat::LooseSeat(Segment& segment) : file(segment.open_again(O_RDWR)) {
  // A draw is refused only once the 40-bit numbers have gone all the way round to one that is still alive.
  for (u32 attempt = 0; attempt < max_slots; ++attempt) {
    number = ++segment.header().draws & Cell::Seat::max;
    if (number != 0 && file.try_lock(first_seat_byte + static_cast<i64>(number), F_WRLCK)) return;
  }
  throw_error(Errc::unavailable, segment.name(), "another program has locked its file; stop that program");
}

Anchor::Anchor(const File& locked, u64 offset)
    : page_(mmap(nullptr, 1, PROT_NONE, MAP_SHARED, locked.descriptor(), static_cast<off_t>(offset))) {
  if (page_ == MAP_FAILED) throw_errno(locked.path(), "map it");
  if (madvise(page_, 1, MADV_DONTFORK) != 0) {
    munmap(page_, 1);
    throw_errno(locked.path(), "keep its seat from children");
  }
}

Anchor::~Anchor() {
  // In a child the address is free, and something else may have been mapped there.
  if (process_ == this_process()) munmap(page_, 1);
}

// The object's id is random, so no other seat of any object is likely to have the same.
u64 SeatedSegment::fingerprint(u64 seat) const {
  constexpr u64 largest_page = 64 << 10;
  return (1 + ((identity().id + seat) & Cell::Seat::max)) * largest_page;
}

void SeatedSegment::take_seat() {
  const ForkGuard guard;
  if (!is_seated()) sit(LooseSeat(*this));
}

void SeatedSegment::sit(const LooseSeat& seat) {
  anchor_.emplace(seat.file, fingerprint(seat.number));
  ignoring_errors([&] {  // Without the index, probing this seat is only slower.
    if (const File index = capacity() > crowd_slots ? lock_in_index(*this, seat.number) : File())
      index_anchor_.emplace(index, 0);
  });
  if (info_of(kind()).records_failures) exit_alarm_.set(directory());
  seat_ = seat.number;
  pid_ = getpid();
  seated_ = this_process();
}

bool Probe::is_dead(u64 seat) {
  if (segment_.is_mine(seat)) return false;
  if (const auto known = dead_.find(seat); known != dead_.end()) return known->second;
  if (!asking_) return false;
  const bool dead = dead_[seat] = ask(seat);
  // Reading the index pays only for one who will ask about most seats of a large crowd. By then, all but its
  // first members are in the index.
  if (dead_.size() == questions_before_index && segment_.capacity() > 4 * crowd_slots) {
    const std::vector<u64> living = seats_in_index(segment_);
    dead_.reserve(living.size() + crowd_slots);
    for (const u64 found : living) dead_.emplace(found, false);
  }
  return dead;
}

bool Probe::ask(u64 seat) {
  if (file_ == nullptr) file_ = segment_.kept_file();
  // Read-only, so that closing it does not wake the daemon.
  if (file_ == nullptr) file_ = &(opened_ = segment_.open_again(O_RDONLY));
  return !file_->is_locked(first_seat_byte + static_cast<i64>(seat));
}

}  // namespace convene::shm
