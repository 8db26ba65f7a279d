#pragma once

#include <memory>

#include "daemon/backend.hpp"
#include "daemon/options.hpp"
#include "daemon/residence.hpp"

namespace convene::daemon {

/// Passes what gRPC and Protobuf log to the daemon's log. Call before using either.
void adopt_library_logs();

/// Serves until SIGTERM or SIGINT, and then ends the process. Throws if it cannot start.
[[noreturn]] void run_server(const ServerOptions& options, Residence& residence,
                             std::unique_ptr<Backend> backend);

}  // namespace convene::daemon
