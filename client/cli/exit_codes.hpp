#pragma once

#include <sys/wait.h>

namespace convene::cli {

inline constexpr int exit_task_failed = 1;
inline constexpr int exit_bad_usage = 2;
inline constexpr int exit_no_object = 3;
inline constexpr int exit_other_error = 4;
inline constexpr int exit_timeout = 124;
inline constexpr int exit_cannot_run = 126;
inline constexpr int exit_command_not_found = 127;

/// What a shell reports for a process that the signal killed.
constexpr int exit_signalled(int number) { return 128 + number; }

/// The same for a status from `waitpid`.
constexpr int exit_code_of(int status) {
  return WIFSIGNALED(status) ? exit_signalled(WTERMSIG(status)) : WEXITSTATUS(status);
}

}  // namespace convene::cli
