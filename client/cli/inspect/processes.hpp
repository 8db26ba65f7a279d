#pragma once

// What /proc adds to a status.

#include <convene/status.hpp>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace convene::cli {

/// For a supervisor, these describe its CMD.
struct ProcessInfo {
  std::string command;  ///< Empty if unknown.
  bool stopped = false;
};

/// A pid in a status may belong to another host or PID namespace, and be somebody else's here. So it is
/// believed only if the process has the fingerprint that goes with it. This takes one look at each process.
class Processes {
 public:
  /// Whether the pid and the fingerprint are those of a process here.
  [[nodiscard]] bool is_here(pid_t pid, std::uint64_t fingerprint) const;

  [[nodiscard]] ProcessInfo describe(const Holder& holder) const;

 private:
  mutable std::map<pid_t, std::set<std::uint64_t>> fingerprints_;
};

/// The process, and the supervisors whose CMD it is part of, which hold what they hold until it has ended.
std::vector<pid_t> with_supervisors(pid_t pid);

}  // namespace convene::cli
