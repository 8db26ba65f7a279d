#pragma once

#include <optional>

#include "client/cli/request.hpp"

namespace convene::cli {

/// Empty if it has printed the help or the version. Throws `invalid_argument`.
std::optional<Request> parse_arguments(int argc, char* const* argv);

}  // namespace convene::cli
