#pragma once

// The kernel keeps a file's locks in a list, so probing every seat of a crowd takes quadratic time. A process
// that sits down in a crowd therefore takes a second lock, on one of the directory's index files, whose lists
// are short. It is anchored like the seat and ends with it, so whoever holds it is alive. An unlocked byte
// proves nothing, so the files may be missing, or deleted at any time.

#include <string>
#include <vector>

#include "shm/segment/segment.hpp"

namespace convene::shm {

/// An object with more slots than this may have a crowd.
inline constexpr u32 crowd_slots = 64;

/// An index file with the lock for `seat`, or an empty one. Needs a ForkGuard. May throw.
[[nodiscard]] File lock_in_index(const Segment& segment, u64 seat);

/// The seats in the segment's slots that the index shows to be alive.
[[nodiscard]] std::vector<u64> seats_in_index(const Segment& segment);

/// Deletes the index files that hold no lock.
void prune_index(const std::string& directory);

}  // namespace convene::shm
