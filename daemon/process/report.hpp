#pragma once

// The daemon's log and metrics. Safe on any thread.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace convene::daemon {

/// `level` is "debug", "info", "warning" or "error".
void start_log(const std::string& level);

/// `text` is one line, already `printable`.
void log_debug(std::string_view text);
void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

/// Serves Prometheus metrics on HOST:PORT from now on, and returns the port. Without it, the reports below
/// cost next to nothing.
int start_metrics(const std::string& address);

enum class Recovery { task, lease, waiter, lock, object };

/// Logs `"object": what` and counts it. `what` names the process, and is already `printable`.
void report_recovery(Recovery kind, std::string_view object, std::string_view what);

/// `code` is a gRPC status code.
void report_call(const char* method, int code, std::chrono::nanoseconds latency);

void report_usage(std::int64_t objects, std::int64_t leases, std::int64_t waiters);

}  // namespace convene::daemon
