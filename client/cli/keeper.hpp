#pragma once

// How a command never outlives its task.
//
//   supervisor   owns the task; its pid is the one on record
//     keeper     adopts the command's orphans, and kills them all once the supervisor hangs up or dies
//       command  in the supervisor's process group, so that the terminal treats the two as one job
//
// The keeper shares the supervisor's memory, and a local task lasts as long as its owner's memory does. So
// if either of the two is killed, the other has emptied the tree before anybody hears that the task is over.

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <convene/options.hpp>
#include <csignal>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace convene::cli {

struct Ending {
  int start_error = 0;       ///< The `errno` if the command could not be started.
  int status = 0;            ///< As from `waitpid`.
  bool left_behind = false;  ///< Processes that it had started were killed after it ended.
  bool cut_short = false;    ///< The keeper killed it, since the task was over.
  bool keeper_died = false;  ///< `status` is the keeper's.
};

/// The supervisor's end of a keeper.
class Keeper {
 public:
  /// Returns once the command runs, or the keeper has ended. `lease` is as for `extend`.
  Keeper(std::vector<std::string> command, std::chrono::nanoseconds lease);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  /// Kills what still runs, and waits for it.
  ~Keeper();

  [[nodiscard]] bool started() const { return started_; }

  /// The command is killed unless this is called again within `lease`, even if the supervisor is stopped.
  void extend(std::chrono::nanoseconds lease) { deadline_ = detail::deadline_after(lease); }

  /// Both are safe in a signal handler.
  void pass_signal(int number) const;
  void kill_all() const;

  /// Empty at the timeout. Else the command and its descendants are gone, but for the servers
  /// that it started before it ended by itself.
  std::optional<Ending> wait_for(std::chrono::milliseconds timeout);

 private:
  void host();
  int keep();
  pid_t start_command();
  void watch(pid_t command, int children);
  [[nodiscard]] pid_t doomed_session() const;

  std::vector<std::string> command_;
  std::vector<char*> argv_;
  sigset_t mask_{};
  pid_t session_ = 0;
  int near_ = -1;  // The supervisor's and the keeper's ends of a socket.
  int far_ = -1;
  bool started_ = false;
  std::atomic<detail::Deadline> deadline_;
  Ending ending_;  // The keeper's until `host_` has ended.
  std::thread host_;
};

}  // namespace convene::cli
