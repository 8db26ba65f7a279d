#pragma once

// The daemon's log. Safe on any thread.

#include <convene/status.hpp>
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

/// Logs a failure that was no recovery of the daemon's. `remark` ends the line.
void log_failure(std::string_view object, const Failure& failure, std::string_view remark = {});

}  // namespace convene::daemon
