#pragma once

// The daemon's log and metrics. Safe on any thread.

#include <chrono>
#include <convene/status.hpp>
#include <cstdint>
#include <string>
#include <string_view>

namespace convene::daemon {

/// `level` is "debug", "info", "warning" or "error". From now on a thread of its own writes the log, so a
/// slow reader holds up nobody. If it falls too far behind, the oldest lines that wait are dropped.
void start_log(const std::string& level);

/// Waits until the log is written, but for a second at most.
void flush_log();

/// Logs how many lines were dropped, if any were and the reader has caught up. Call it from one thread.
void report_dropped_lines();

/// `text` is one line, already `printable`.
void log_debug(std::string_view text);
void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

/// Counts from now on. Without it, the reports below cost next to nothing.
void start_metrics();

/// In Prometheus's text format.
std::string metrics_text();

enum class Recovery { task, lease, waiter, lock, object };

/// Logs `"object": what` and counts it. `what` names the process, and is already `printable`.
void report_recovery(Recovery kind, std::string_view object, std::string_view what);

/// Logs a failure that was no recovery of the daemon's. `remark` ends the line.
void report_failure(std::string_view object, const Failure& failure, std::string_view remark = {});

/// `code` is a gRPC status code.
void report_call(const char* method, int code, std::chrono::nanoseconds latency);

void report_usage(std::int64_t objects, std::int64_t leases, std::int64_t waiters);

}  // namespace convene::daemon
