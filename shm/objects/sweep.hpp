#pragma once

// Deleting expired objects where no daemon does. An expired object goes when its name is next looked up, but
// many names never are: those that `create` picked, and those with a pid or a date in them.

#include <cstddef>

#include "shm/segment/directory.hpp"

namespace convene::shm {

/// Deletes all the expired objects that this process may delete, and returns how many.
std::size_t sweep(const Directory& directory);

/// For a process that creates an object: sweeps at a cost that, on average, does not grow with the directory.
void sweep_now_and_then(const Directory& directory);

}  // namespace convene::shm
