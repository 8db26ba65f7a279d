#pragma once

// What the kernel tells about a holder by its pid. That can only hasten the notice of a death: seats remain
// the truth, and work across namespaces and users where this does not.

#include <linux/futex.h>
#include <sys/types.h>

#include <chrono>
#include <optional>

#include "shm/base/bits.hpp"

namespace convene::shm {

/// Stands for "the process of this seat has this pid in my pid namespace". A holder stores it, and only those
/// who compute the same may believe the pid. 0 if the namespace is unknown.
[[nodiscard]] u64 process_tag(u64 seat, pid_t pid);

/// The list of robust futexes of the process's first thread. It is null once that has begun to exit, and
/// unset if the process is not ours to look at. One system call, at any number of processes.
[[nodiscard]] std::optional<robust_list_head*> robust_list_of(pid_t pid);

/// The status, as from `waitpid`, of a process that will never run another instruction but whose memory the
/// kernel is still freeing. Its seat lasts until that is done, at about 75 ms for each GiB.
[[nodiscard]] std::optional<int> exit_under_way(pid_t pid);
/// The same for a process that is writing a core dump, which may take minutes.
[[nodiscard]] std::optional<int> core_dump_under_way(pid_t pid);

/// Numbers that order the start of a process and other events. The kernel notes a start only to 10 ms, so
/// pids break the tie.
struct Moment {
  [[nodiscard]] static u64 now();
  [[nodiscard]] static u64 start_of_this_process();
  /// For a process of another host.
  [[nodiscard]] static u64 ago(std::chrono::nanoseconds age);
};

}  // namespace convene::shm
