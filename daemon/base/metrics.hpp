#pragma once

// The daemon's metrics. Safe on any thread.

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

namespace convene::daemon {

struct Vitals {
  bool turning = true;  ///< The back end's own threads are not stuck. Feeds the watchdog.
  bool serving = true;  ///< Calls can succeed. For the health service.
  std::int64_t objects = 0;
  std::int64_t leases = 0;
};

/// Counts from now on. Without it, the reports below cost next to nothing.
void start_metrics(const std::string& version);

/// In Prometheus's text format.
std::string metrics_text();

enum class Recovery { task, lease, waiter, lock, object };

/// Logs `"object": what` and counts it. `what` names the process, and is already `printable`.
void report_recovery(Recovery kind, std::string_view object, std::string_view what);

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
