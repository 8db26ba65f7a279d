#pragma once

#include <convene/export.hpp>
#include <convene/status.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace convene {

enum class Errc {
  task_failed = 1,
  owner_died,
  invalid_argument,
  not_found,
  removed,
  already_exists,
  negative_count,
  nothing_to_claim,
  not_owner,
  wrong_kind,
  incompatible,
  lease_expired,
  permission_denied,
  limit_reached,
  no_space,
  corrupt,
  unavailable,
  cancelled,
  timed_out,  ///< From a Poller, `go`, `spawn` or `exec`. Other calls return false or nothing instead.
  closed,     ///< A put into a Queue that is closed.
};

CONVENE_API const std::error_category& error_category() noexcept;

/// The enumerator's name, such as "not_found".
CONVENE_API std::string_view to_string(Errc code);

inline std::error_code make_error_code(Errc code) noexcept {
  return {static_cast<int>(code), error_category()};
}

/// Every error of convene. `what()` names the object, the cause and the cure, and is `printable`.
class CONVENE_API Error : public std::system_error {
 public:
  Error(Errc code, const std::string& message);

  [[nodiscard]] Errc errc() const noexcept { return static_cast<Errc>(code().value()); }
  [[nodiscard]] const char* what() const noexcept override { return message_->c_str(); }

 private:
  std::shared_ptr<const std::string> message_;  // Shared, so that copying an exception cannot throw.
};

/// A `timed_out` that says whom the object is still waiting for.
CONVENE_API Error timeout_error(const Status& status);

/// Thrown by a wait on a group with a failure on record, or on a broken Barrier.
class CONVENE_API TaskFailed : public Error {
 public:
  TaskFailed(std::string_view group, std::vector<Failure> failures, std::int64_t failure_count,
             std::int64_t unclaimed = 0, std::vector<std::string> missing = {}, Kind kind = Kind::wait_group);

  /// At most 64, oldest first. Tasks that only stopped because they were told of another's failure come last.
  [[nodiscard]] const std::vector<Failure>& failures() const noexcept { return *failures_; }
  /// Also counts those beyond the 64.
  [[nodiscard]] std::int64_t failure_count() const noexcept { return failure_count_; }
  /// How many units had not been claimed when the wait ended: work that never ran.
  [[nodiscard]] std::int64_t unclaimed() const noexcept { return unclaimed_; }
  /// The expected members among those.
  [[nodiscard]] const std::vector<std::string>& missing() const noexcept { return *missing_; }
  /// What was waited on: a WaitGroup, a Barrier or a Queue.
  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  /// One line that names the cause, for `Task::fail` in a task that cannot go on. Reports list such tasks
  /// last.
  [[nodiscard]] std::string reason() const;

 private:
  std::shared_ptr<const std::vector<Failure>> failures_;
  std::int64_t failure_count_;
  std::int64_t unclaimed_;
  std::shared_ptr<const std::vector<std::string>> missing_;
  Kind kind_;
};

}  // namespace convene

template <>
struct std::is_error_code_enum<convene::Errc> : std::true_type {};
