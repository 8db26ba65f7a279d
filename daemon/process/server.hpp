#pragma once

#include <memory>

#include "daemon/base/runtime_directory.hpp"
#include "daemon/process/certificates.hpp"
#include "daemon/process/settings.hpp"
#include "daemon/rpc/event_loop.hpp"

namespace convene::daemon {

using MakeBackend = std::function<std::unique_ptr<Backend>(EventLoop&)>;

/// Serves until SIGTERM or SIGINT, and then ends the process. Throws if it cannot start.
[[noreturn]] void run_server(const Settings& settings, RuntimeDirectory& runtime, Certificates& certificates,
                             const MakeBackend& make_backend);

}  // namespace convene::daemon
