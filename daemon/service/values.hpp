#pragma once

// What holds for a Shared in every back end.

#include "daemon/service/operation.hpp"
#include "shm/base/kinds.hpp"

namespace convene::daemon {

/// Stands for a value's bytes, since local programs keep no count of their commits. Never 0, and the same in
/// every version.
[[nodiscard]] std::uint64_t digest_of(std::string_view value);

/// Throws `wrong_kind` unless a Shared was `found` with that size and alignment. Zero accepts any.
void check_value(std::string_view name, const shm::Shape& found, std::size_t size, std::uint32_t alignment);

/// Unset while the call has to wait for another value.
[[nodiscard]] std::optional<Answer> answer_to(const op::Get& get, std::string_view value);

[[nodiscard]] inline bool may_replace(const op::Set& set, std::string_view value) {
  return set.expected == 0 || set.expected == digest_of(value);
}

}  // namespace convene::daemon
