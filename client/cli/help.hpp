#pragma once

#include <string>

#include "client/cli/verb.hpp"

namespace convene::cli {

/// The text of `convene VERB --help`, or with null that of `convene --help`.
std::string help_for(const Verb* verb);

}  // namespace convene::cli
