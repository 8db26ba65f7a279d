#pragma once

#include <memory>

#include "daemon/process/certificates.hpp"
#include "daemon/process/options.hpp"
#include "daemon/process/runtime_directory.hpp"
#include "daemon/service/backend.hpp"

namespace convene::daemon {

/// Serves until SIGTERM or SIGINT, and then ends the process. Throws if it cannot start.
[[noreturn]] void run_server(const ServerOptions& options, RuntimeDirectory& runtime,
                             Certificates& certificates, std::unique_ptr<Backend> backend);

}  // namespace convene::daemon
