#pragma once

#include <string>

#include "client/cli/verb.hpp"

namespace convene::cli {

/// Such as "-j, --jobs N".
std::string spelling_of(const Option& option);
/// Such as "convene add [OPTIONS] NAME [N]".
std::string usage_of(const Verb& verb);

/// The text of `convene VERB --help`, or with null that of `convene --help`. The bash completion reads it.
std::string help_for(const Verb* verb);

}  // namespace convene::cli
