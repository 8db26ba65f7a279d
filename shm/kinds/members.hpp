#pragma once

// Members that are expected by name. Each is a slot, placed by the hash of its name so that finding it needs
// no scan. The table is seen as regions that double in size, and a name may lie in a short window of each.

#include <string>
#include <string_view>
#include <vector>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// The slot that expects `name`, as far as settled, or 0.
[[nodiscard]] u32 find_member(const Object& object, std::string_view name);

/// An idle slot of `seat` with that label, where `find_member` will look. Throws `limit_reached` or
/// `no_space`.
[[nodiscard]] u32 take_member_slot(const Object& object, std::string_view name, u64 seat);

/// In the order in which they were expected.
[[nodiscard]] std::vector<std::string> expected_members(const Object& object);

}  // namespace convene::shm
