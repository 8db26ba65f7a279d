#pragma once

// The children that `spawn` has forked, until they are reaped.

#include <sys/types.h>

#include <memory>

#include "shm/owner/object.hpp"

namespace convene::detail {

void adopt_child(const std::shared_ptr<shm::Object>& group, pid_t pid, shm::u32 slot, shm::u64 seat);

/// Reaps the group's children whose tasks are over, and notes how the lost ones ended. It gives those that
/// are still exiting a moment, but a stopped one cannot hold it up.
void reap_children(const shm::Object& group) noexcept;
/// The same without blocking. False while some are still given that moment.
[[nodiscard]] bool try_reap_children(const shm::Object& group) noexcept;

}  // namespace convene::detail
