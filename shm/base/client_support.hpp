#pragma once

// What the remote client has in common with the local one. Exported, since a shared build hides shm.

#include <convene/error.hpp>
#include <convene/export.hpp>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shm/base/kinds.hpp"
#include "shm/base/text.hpp"

namespace convene::detail {

/// How long ago this process started, rounded up. `forever` if /proc does not say.
CONVENE_API std::chrono::nanoseconds process_age();

/// Why `fn` failed, if it did.
CONVENE_API std::optional<std::string> run_task(const std::function<void()>& fn);

/// Throws a wait's report. A task that this exception destroys fails with the report's `reason`.
[[noreturn]] CONVENE_API void throw_report(const TaskFailed& report);

/// What `fail` records. Over gRPC, an empty reason would mean success.
inline std::string_view reason_to_record(std::string_view given) {
  return given.empty() ? "no reason was given" : given;
}

/// Why a task that is being destroyed has failed.
CONVENE_API const char* abandon_reason() noexcept;
/// The same for a member of a Barrier.
CONVENE_API const char* member_abandon_reason() noexcept;

/// For tasks that have no caller to tell: if their group or lease is gone, its waiters have been told.
template <class Task>
void end_quietly(Task& task, const std::optional<std::string>& failure) noexcept {
  shm::ignoring_errors([&] { failure ? task.fail(*failure) : task.done(); });
}

}  // namespace convene::detail
