#pragma once

// The daemon's log and metrics. Safe on any thread.

#include <chrono>
#include <convene/status.hpp>
#include <cstdint>
#include <string>
#include <string_view>

#include "daemon/service/backend.hpp"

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
void start_metrics(const std::string& version);

/// In Prometheus's text format.
std::string metrics_text();

enum class Recovery { task, lease, waiter, lock, object };

/// Logs `"object": what` and counts it. `what` names the process, and is already `printable`.
void report_recovery(Recovery kind, std::string_view object, std::string_view what);

/// Logs a failure that was no recovery of the daemon's. `remark` ends the line.
void report_failure(std::string_view object, const Failure& failure, std::string_view remark = {});

/// `code` is a gRPC status code.
void report_call(const char* method, int code, std::chrono::nanoseconds latency);

/// The event loop calls this at least once a second. If it stops, the daemon is neither alive nor ready.
void report_vitals(const Vitals& vitals, std::size_t waiters, std::chrono::nanoseconds oldest_wait);
void report_objects_with_failures(std::int64_t count);
void report_certificate(const std::string& file, std::time_t expiry);

/// For the probes.
bool is_alive();
bool is_ready();

}  // namespace convene::daemon
