#pragma once

#include <convene/status.hpp>
#include <string>
#include <vector>

#include "client/cli/inspect/deadlocks.hpp"

namespace convene::cli {

/// One line of ASCII, with its newline.
std::string to_json(const Status& status, const Survey& survey);
std::string to_json(const std::vector<Status>& all, const Survey& survey);

}  // namespace convene::cli
