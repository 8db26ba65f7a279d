#pragma once

#include "daemon/process/acceptor.hpp"
#include "daemon/service/service.hpp"

namespace convene::daemon {

/// Starts a thread that serves the metrics and the probes on the connections given to the returned
/// handler. It serves them all at once, so an idle or slow one delays no other. Also begins to count the
/// objects that have failures.
Acceptor::Handler start_metrics_server(Service& service);

}  // namespace convene::daemon
