#pragma once

// `convene work`: each worker is a process that takes one item at a time, and supervises CMD for it.

#include <convene/queue.hpp>

#include "client/cli/request.hpp"

namespace convene::cli {

/// Runs `request.jobs` workers. Returns 0 once the queue is finished, or else the exit code of what has
/// stopped them. `peers` may be null.
int run_workers(const Request& request, const Queue& queue, const WaitGroup* peers);

}  // namespace convene::cli
