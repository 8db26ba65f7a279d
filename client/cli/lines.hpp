#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace convene::cli {

/// Calls `use` with each line of the standard input, as soon as it has come. Lines end in LF or CRLF, and
/// blank ones are left out. With `nul`, items end in a NUL and are taken as they are. An Error, also one from
/// `use` or for a line of more than `longest` bytes, says which line it is about.
void for_each_line(bool nul, std::int64_t longest, const std::function<void(std::string_view)>& use);

}  // namespace convene::cli
