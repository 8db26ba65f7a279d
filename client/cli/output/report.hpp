#pragma once

// What people read: who is everyone waiting for, and since when. All of it is `printable`.

#include <chrono>
#include <convene/error.hpp>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/inspect/deadlocks.hpp"
#include "client/cli/output/colour.hpp"
#include "client/cli/request.hpp"

namespace convene::cli {

/// For `status`: whole lines.
std::string describe_one(const Status& status, const Survey& survey, const Colours& colours);

/// For `complain`: with no newline at the end.
std::string describe_failure(const Request& request, const TaskFailed& failed);
std::string describe_timeout(const Request& request, const std::optional<Status>& status);

/// What to type to apply another verb to the request's object.
std::string command_line(const Request& request, const char* verb);

// The phrases that `ls` shares with those.

/// Adds " for 3m10s", unless the time is unknown.
std::string with_age(const std::string& who, std::chrono::sys_seconds since);
/// Such as " (3m10s ago)". Empty if the time is unknown.
std::string how_long_ago(const Failure& failure);
std::string describe_holder(const Holder& holder, const Processes& processes, const Colours& colours);
/// A status's `missing`, without those that await a replacement.
std::vector<std::string> missing_but_vacant(const Status& status);
/// The first few names. Empty if there are none.
std::string describe_missing(const std::vector<std::string>& names);
/// Lines that each start with a newline. Empty if there is no circle.
std::string describe_deadlock(const Survey& survey, const Colours& colours);
/// The unclaimed units that are not named members.
std::int64_t anonymous_units(const Status& status);

/// The text of the progress line. A group keeps no total, so "done" is the fall of its count between looks,
/// less the new failures.
class Progress {
 public:
  std::string update(const Status& status);

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::int64_t count_ = 0;
  std::int64_t failure_count_ = 0;
  std::int64_t done_ = 0;
};

}  // namespace convene::cli
