#pragma once

#include <set>
#include <string_view>

#include "client/cli/procfs.hpp"

namespace convene::cli {

/// The names that `ps` shows for the supervisor's two helpers. They are not "convene", so that
/// `pkill -KILL convene` leaves somebody to clean up.
inline constexpr std::string_view keeper_name = "task-keeper";
inline constexpr std::string_view witness_name = "task-witness";

/// Who has had a signal already, because its sender aimed it at more than the supervisor.
enum class Reach { supervisor, process_group, everyone };

/// CMD and its descendants, but for those that have made a session of their own, and all below them. Such a
/// process is a server, or the supervisor of a further `convene go`.
struct Job {
  ProcId session{};  ///< The session and the process group of whoever started `convene`.
  ProcId group{};
  ProcId command{};

  [[nodiscard]] bool includes(const ProcEntry& process) const;

  /// Whether the calling process has children in the job. It sends them `signal`, unless that is 0.
  /// Async-signal-safe, and exact if nobody else reaps them.
  [[nodiscard]] bool signal_own_children(int signal) const;

  /// Asks the job's processes below `ancestor` to stop, and adds them to `told`. It passes over those in
  /// `told` with all below them, which may be cleaning up. One that ignores `signal` gets SIGTERM.
  void ask_to_stop(ProcId ancestor, int signal, Reach reach, std::set<ProcId>& told) const;

  /// Whether the process got the signal from its sender.
  [[nodiscard]] bool was_reached(const ProcEntry& process, Reach reach) const;
};

}  // namespace convene::cli
