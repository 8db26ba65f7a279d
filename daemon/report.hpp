#pragma once

// The daemon's log and its counts of recoveries. Safe on any thread.

#include <string_view>

namespace convene::daemon {

/// `text` is one line, already `printable`.
void log_info(std::string_view text);
void log_warning(std::string_view text);
void log_error(std::string_view text);

enum class Recovery { task, lease, waiter, lock, object };

/// Logs `"object": what` and counts it. `what` names the process, and is already `printable`.
void report_recovery(Recovery kind, std::string_view object, std::string_view what);

}  // namespace convene::daemon
