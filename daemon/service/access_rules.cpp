#include "daemon/service/access_rules.hpp"

#include <algorithm>

namespace convene::daemon {

bool Grants::allow(Right right, std::string_view name) const {
  return std::ranges::any_of(
      by_prefix, [&](const auto& grant) { return grant.second >= right && name.starts_with(grant.first); });
}

std::optional<std::string> Grants::skip_unreadable(const std::string& after) const {
  if (allow(Right::read, after)) return after;
  const auto next = by_prefix.upper_bound(after);
  if (next == by_prefix.end()) return std::nullopt;
  // No name sorts between this and the prefix, since UTF-8 has no byte 0xff.
  std::string before = next->first;
  --before.back();
  return before + '\xff';
}

}  // namespace convene::daemon
