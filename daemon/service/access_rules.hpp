#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convene::daemon {

/// Each includes those before it.
enum class Right { read, use, remove };

inline const std::vector<std::string> right_names{"read", "use", "remove"};

/// What one caller may do: for each prefix of names, its highest right.
struct Grants {
  [[nodiscard]] bool allow(Right right, std::string_view name) const;

  /// Where a listing that has reached `after` goes on, past the names that may not be read. Unset if no later
  /// name may be.
  [[nodiscard]] std::optional<std::string> skip_unreadable(const std::string& after) const;

  std::map<std::string, Right> by_prefix;
};

/// By the identity of a certificate. With no entry at all, everybody may do everything.
using AccessRules = std::map<std::string, Grants>;

}  // namespace convene::daemon
