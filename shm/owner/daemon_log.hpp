#pragma once

// Tells the daemon's log of each death and failure, whichever process records it. A record may be cleared,
// retried or removed before the daemon could look, so the line itself is sent, through a named pipe. Nothing
// here blocks or throws: without a daemon, or if the pipe is full, the line is dropped.

#include <functional>
#include <span>
#include <string>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// The daemon's pipe in the directory.
inline constexpr const char* log_pipe_file = ".convened.log";

/// Logs `"name": event()`. That is called only if a daemon has run on the directory.
void log_event(const Object& object, const std::function<std::string()>& event) noexcept;

void log_recoveries(const Object& object, std::span<const Recovery> recoveries) noexcept;

using RecoveryReporter = void (*)(std::string_view name, const Recovery& recovery);

/// For the daemon itself, before it starts a thread. `report` then gets the recoveries of this process.
void divert_recoveries(RecoveryReporter report);

/// Who it was, and what became of what it held.
[[nodiscard]] std::string describe(const Recovery& recovery);

}  // namespace convene::shm
