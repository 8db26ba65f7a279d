#pragma once

// Members by name. A member is a slot, placed by the hash of its name so that finding it needs no scan. The
// table is seen as regions that double in size, and a name may lie in a short window of each. If all of those
// are full, it lies in a further window, and the header's `extra_windows` says how many of these a search
// must try.

#include <string>
#include <string_view>
#include <vector>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// The slots that have a member's name, as far as settled. Each is 0 if there is none.
struct MemberSlots {
  u32 open = 0;    // It is expected, or a vacancy.
  u32 held = 0;    // A task has taken it.
  u32 failed = 0;  // That task's failure is on record, and not cleared.
};

[[nodiscard]] MemberSlots find_member(const Object& object, std::string_view name);

/// Whether the task in this slot, or the one that failed there, had taken a member by name.
[[nodiscard]] inline bool is_named_member(const Slot& slot) {
  return slot.name_hash != 0 && slot.counter != 0;
}

/// An idle slot of `seat` with that label, where `find_member` will look. Throws `limit_reached` or
/// `no_space`.
[[nodiscard]] u32 take_member_slot(Object& object, std::string_view name, u64 seat);

/// In the order in which they were expected.
[[nodiscard]] std::vector<std::string> expected_members(const Object& object);

/// When a vacancy becomes a failure.
[[nodiscard]] Deadline end_of_vacancy(Cell vacancy);
/// The cell of a vacancy that begins now. `use` is `failed` or `lost`.
[[nodiscard]] Cell new_vacancy(const Object& object, Use use);

}  // namespace convene::shm
