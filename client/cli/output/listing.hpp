#pragma once

#include <convene/objects.hpp>
#include <string>
#include <vector>

#include "client/cli/inspect/deadlocks.hpp"
#include "client/cli/output/colour.hpp"

namespace convene::cli {

/// The table of `ls`: whole lines, all of them `printable`.
std::string describe_all(const std::vector<Status>& all, const std::vector<UnusableFile>& unusable,
                         const Survey& survey, const Colours& colours);

}  // namespace convene::cli
