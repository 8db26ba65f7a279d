#pragma once

// A Barrier serves one run of a job, and the next run uses its name again. When nobody has it open, two sorts
// of process may come: a late party of that run, which must learn what became of the others, and a party of
// the next, which must begin clean. The first sort was already running when the last member joined.

#include <optional>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// Who asks for a name.
struct Opener {
  enum class Intent { look, open, open_or_create, create };

  Intent intent = Intent::look;
  std::optional<u64> started{};  // A `Moment`, if it is not this process.
};

/// How long the object outlives its last user. Longer than its own linger, if parties of its run may still
/// come.
[[nodiscard]] i64 linger_ns_of(const Object& object);

/// Whether the object, if nobody is using it, is only what an earlier run has left.
[[nodiscard]] bool is_over_for(const Object& object, const Opener& opener);

/// Notes that this process has had its part in the object's run, and so is no late party of it. Needs a
/// ForkGuard.
void note_leaving(const Object& object);

}  // namespace convene::shm
