#pragma once

#include <convene/status.hpp>
#include <string>
#include <vector>

namespace convene::cli {

/// One line of ASCII, with its newline.
std::string to_json(const Status& status);
std::string to_json(const std::vector<Status>& all);

}  // namespace convene::cli
