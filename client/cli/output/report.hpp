#pragma once

// What people read: who is everyone waiting for, and since when. All of it is `printable`.

#include <chrono>
#include <convene/objects.hpp>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/request.hpp"

namespace convene::cli {

/// For `ls` and `status`: whole lines.
std::string describe_all(const std::vector<Status>& all, const std::vector<UnusableFile>& unusable);
std::string describe_one(const Status& status);

/// For `complain`: with no newline at the end.
std::string describe_failure(const Request& request, const TaskFailed& failed);
std::string describe_timeout(const std::string& name, std::chrono::nanoseconds timeout,
                             const std::optional<Status>& status);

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
