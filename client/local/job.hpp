#pragma once

#include <set>
#include <string_view>

#include "client/local/procfs.hpp"

namespace convene::detail {

/// The names that `ps` shows for a supervisor's two helpers, and for the keeper of `WaitGroup::exec`. They
/// are not "convene", so that `pkill -KILL convene` leaves somebody to clean up.
inline constexpr std::string_view keeper_name = "task-keeper";
inline constexpr std::string_view witness_name = "task-witness";
inline constexpr std::string_view exec_keeper_name = "exec-keeper";

[[nodiscard]] bool is_helper(const ProcEntry& process);

/// Which of a job's processes have had a signal already, from its sender.
enum class Reach { nobody, process_group, everyone };

/// A program and its descendants, but for those that have made a session of their own, and all below them.
/// Such a process is a server, or the supervisor of a further `convene go`.
struct CONVENE_API Job {
  ProcId session{};  ///< The session and the process group that the program was started in.
  ProcId group{};
  ProcId keeper{};
  ProcId command{};

  [[nodiscard]] bool includes(const ProcEntry& process) const;

  /// What the calling process has of the job as its children.
  enum class Children { none, out_of_reach, some };
  /// Sends them `signal`, unless that is 0. They are `out_of_reach` if it may be sent to none.
  /// Async-signal-safe, and exact if nobody else reaps them.
  [[nodiscard]] Children signal_own_children(int signal) const;

  /// Asks the job's processes to stop, and adds them to `told`. It passes over those in
  /// `told` with all below them, which may be cleaning up. One that ignores `signal` gets SIGTERM.
  void ask_to_stop(int signal, Reach reach, std::set<ProcId>& told) const;

  /// Whether the process got the signal from its sender.
  [[nodiscard]] bool was_reached(const ProcEntry& process, Reach reach) const;
};

}  // namespace convene::detail
