#pragma once

#include <optional>
#include <vector>

#include "client/cli/request.hpp"
#include "client/local/procfs.hpp"

namespace convene::cli {

/// What `go` does beyond `run`: it chooses CMD's input, and leaves a supervisor behind.
class Background {
 public:
  /// Sets up the standard input for CMD. `self` is this process.
  Background(const Request& request, const detail::ProcEntry& self);

  /// Returns twice. In the caller's process it gives the exit code, once CMD runs or cannot. In the new
  /// supervisor it is empty.
  std::optional<int> fork_supervisor();

  /// CMD runs: lets the caller's process return.
  void detach() const;

  /// A supervisor that may restart CMD stays in the caller's process group and keeps the caller's files,
  /// since each attempt inherits them.
  [[nodiscard]] bool stays_with_caller() const { return stays_with_caller_; }

  /// Whether there is input that CMD cannot read.
  [[nodiscard]] bool withholds_input() const { return withholds_input_; }

 private:
  std::optional<int> fork_child();
  void leave_caller() const;
  void report_start() const;

  bool stays_with_caller_;
  bool withholds_input_ = false;
  std::vector<int> inherited_;  // Descriptors above standard error.
  int caller_ = -1;             // A socket to the caller's process.
};

/// Puts /dev/null in their place, so that the other end of a pipe sees when CMD closes its own.
void let_go_of_input_and_output();

}  // namespace convene::cli
