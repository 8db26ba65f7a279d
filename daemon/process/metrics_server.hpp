#pragma once

#include "daemon/process/acceptor.hpp"

namespace convene::daemon {

/// Starts a thread that serves the metrics and the probes on the connections given to the returned
/// handler. It serves them all at once, so an idle or slow one delays no other.
Acceptor::Handler start_metrics_server();

}  // namespace convene::daemon
