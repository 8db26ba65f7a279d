#pragma once

#include "client/cli/arguments.hpp"
#include "client/cli/backend.hpp"

namespace convene::cli {

/// `convene run`. Returns the exit code.
int run_in_foreground(const Request& request, Backend& backend);

/// `convene go`. Returns twice: in the caller's process once the command runs or cannot, and in a forked
/// supervisor when the task has ended.
int run_in_background(const Request& request, Backend& backend);

}  // namespace convene::cli
