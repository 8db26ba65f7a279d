#pragma once

#include <convene/wait_group.hpp>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convene::detail {

/// What a program is started with.
struct CONVENE_API Launch {
  /// Takes a copy of this process's environment.
  explicit Launch(std::vector<std::string> words);

  [[nodiscard]] std::optional<std::string_view> variable(std::string_view name) const;
  /// Adds the variable, or replaces it.
  void set_variable(std::string_view name, std::string_view value);

  std::vector<std::string> command;
  std::vector<std::string> environment;  ///< As "NAME=value".
  std::string path;                      ///< Empty means to find and run the program as a shell does.
  std::string working_directory;
  sigset_t blocked_signals{};
  bool ignore_sigchld = false;
  bool until_ready = false;  ///< The program gets a $NOTIFY_SOCKET.
  /// Runs in the program's process, which still shares our memory: it must be async-signal-safe.
  std::function<void()> before_exec;
};

/// For `WaitGroup::exec`. Throws for most of what can keep the program from starting.
Launch checked_launch(std::vector<std::string> command, const ExecOptions& options);

/// Throws the Error for the `errno` of an exec.
[[noreturn]] void throw_cannot_start(std::string_view program, int error);

}  // namespace convene::detail
