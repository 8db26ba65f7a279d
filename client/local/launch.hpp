#pragma once

#include <sys/types.h>

#include <convene/wait_group.hpp>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/local/program.hpp"
#include "shm/segment/file.hpp"

namespace convene::detail {

/// One program in a child process, from its arguments to its exit. It knows nothing of tasks.
class Launch {
 public:
  /// Checks and copies all that the program needs. Throws for most of what can keep it from starting.
  Launch(std::vector<std::string> command, const ExecOptions& options);

  /// Returns once the program runs, or throws why it cannot. `before_exec` gets the child's pid, in the
  /// child, which shares our memory until then: it must not throw or take a lock.
  ///
  /// Call it with all signals blocked. Unless the program is to say that it is ready, it is killed when the
  /// calling thread ends, which is how it ends with this process.
  pid_t start(const std::function<void(pid_t)>& before_exec);

  /// Blocks until the program says that it is ready, or has ended without that. True for the first.
  [[nodiscard]] bool await_ready() const;
  /// Blocks until the program has ended, and returns its status as from `waitpid`. Empty if somebody else has
  /// reaped it and the kernel does not remember.
  std::optional<int> reap() const;

 private:
  struct Child;

  std::vector<std::string> command_;
  std::vector<std::string> environment_;
  std::string path_;
  std::string working_directory_;
  std::optional<std::uint64_t> max_open_files_;
  std::optional<ReadySocket> ready_socket_;
  pid_t pid_ = 0;
  shm::File pidfd_;
};

}  // namespace convene::detail
