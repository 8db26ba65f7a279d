#pragma once

// Other processes, as /proc shows them. /proc may belong to an enclosing PID namespace, so its numbers need
// not be the pids that `kill` and `waitpid` take: they have a type of their own.
//
// All of this is async-signal-safe, for the keeper's sake.

#include <sys/types.h>

#include <array>
#include <convene/export.hpp>
#include <cstdint>
#include <functional>
#include <string_view>

namespace convene::detail {

enum class ProcId : pid_t { none = 0 };

/// The calling process. `none` if /proc is not mounted, or does not show it.
CONVENE_API ProcId own_proc_id();

/// Calls `visit` for each entry of a directory whose name is a number. Pass it by `std::ref`, which does not
/// allocate.
CONVENE_API void for_each_numbered_entry(int parent, const char* path, const std::function<void(int)>& visit);

/// One look at a process. It keeps its directory open, and so never mistakes a later process of that number.
class CONVENE_API ProcEntry {
 public:
  explicit ProcEntry(ProcId number);
  ProcEntry(const ProcEntry&) = delete;
  ProcEntry& operator=(const ProcEntry&) = delete;
  ~ProcEntry();

  /// False if there is no such process, or we may not see it.
  explicit operator bool() const { return state_ != 0; }

  [[nodiscard]] ProcId id() const { return id_; }
  [[nodiscard]] ProcId parent() const { return parent_; }
  [[nodiscard]] ProcId group() const { return group_; }
  [[nodiscard]] ProcId session() const { return session_; }
  [[nodiscard]] std::string_view name() const { return name_.data(); }
  [[nodiscard]] bool is_stopped() const { return state_ == 'T' || state_ == 't'; }
  [[nodiscard]] bool ignores(int signal) const { return (ignored_ >> (signal - 1) & 1) != 0; }
  /// For `openat` and the like.
  [[nodiscard]] int directory() const { return directory_; }

  /// False, with `errno`, if it cannot be sent.
  bool send(int signal) const;

  /// Takes time in proportion to the number of children. Pass `visit` by `std::ref`.
  void for_each_child(const std::function<void(ProcId)>& visit) const;

 private:
  ProcId id_;
  int directory_;
  char state_ = 0;
  ProcId parent_{};
  ProcId group_{};
  ProcId session_{};
  std::uint64_t ignored_ = 0;
  std::array<char, 16> name_{};
};

}  // namespace convene::detail
