#pragma once

// What the remote client has in common with the local one. Exported, since a shared build hides shm.

#include <convene/error.hpp>
#include <convene/export.hpp>
#include <convene/status.hpp>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace convene::detail {

/// As in shm/base/text.hpp.
CONVENE_API void check_name(std::string_view name);
CONVENE_API std::string cut(std::string_view text, std::size_t limit);

/// As in shm/base/kinds.hpp.
CONVENE_API void check_size(std::string_view name, Kind kind, std::int64_t size);
CONVENE_API void check_members(std::string_view name, std::span<const std::string> members);
CONVENE_API void check_shape(const Status& found, Kind kind, std::int64_t size,
                             std::chrono::nanoseconds replace_within);

/// How long ago this process started, rounded up. `forever` if /proc does not say.
CONVENE_API std::chrono::nanoseconds process_age();

/// $CONVENE_DIR, else the user's default. Throws if it may not be used.
CONVENE_API std::filesystem::path default_directory();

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
  try {
    failure ? task.fail(*failure) : task.done();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace convene::detail
