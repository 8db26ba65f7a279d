#pragma once

#include <optional>
#include <vector>

#include "client/cli/procfs.hpp"
#include "client/cli/request.hpp"

namespace convene::cli {

/// What `go` does beyond `run`: it chooses CMD's input, and leaves a supervisor behind.
class Background {
 public:
  /// Sets up the standard input for CMD. `self` is this process.
  Background(const Request& request, const ProcEntry& self);

  /// Returns twice. In the caller's process it gives the exit code, once CMD runs or cannot. In the new
  /// supervisor it is empty.
  std::optional<int> fork_supervisor();

  /// CMD runs: lets the caller's process return.
  void detach();

  /// Whether there is input that CMD cannot read.
  [[nodiscard]] bool withholds_input() const { return withholds_input_; }

 private:
  bool withholds_input_ = false;
  std::vector<int> inherited_;  // Descriptors above standard error.
  int caller_ = -1;             // A socket to the caller's process.
};

/// Puts /dev/null in their place, so that the other end of a pipe sees when CMD closes its own.
void let_go_of_input_and_output();

}  // namespace convene::cli
