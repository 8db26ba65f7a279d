#pragma once

#include <sys/types.h>

#include <chrono>
#include <convene/export.hpp>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace convene {

/// Longer labels and reasons are cut to these many bytes, at a character boundary.
inline constexpr std::size_t max_label_bytes = 128;
inline constexpr std::size_t max_reason_bytes = 320;

/// The most that a group's limit, a Semaphore's slots or a Barrier's parties may be.
inline constexpr std::int64_t max_size = 16'384;

/// The most that a Shared's value may have.
inline constexpr std::size_t max_shared_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_shared_alignment = 4096;

/// The most that a Queue's capacity and attempts may be. With `max_attempts`, deaths never fail an item.
inline constexpr std::int64_t max_capacity = std::int64_t{1} << 40;
inline constexpr std::int64_t max_attempts = 1'000;

enum class Kind : std::uint32_t {
  wait_group = 1,
  cond = 2,
  mutex = 3,
  shared = 4,
  barrier = 5,
  semaphore = 6,
  queue = 7
};

/// The name of the class, such as "WaitGroup".
CONVENE_API std::string_view to_string(Kind kind);

/// A task that did not succeed, or the holder of a Mutex that died.
struct Failure {
  pid_t pid = 0;  ///< As the process saw itself. 0 for a remote worker.
  std::string label{};
  std::string reason{};
  bool lost = false;      ///< The worker died or its lease ran out; it did not call `fail`.
  std::string address{};  ///< Where a remote worker called from.
  std::chrono::system_clock::time_point time{};  ///< When it was noticed. The epoch where unknown.
  std::uint64_t item_id = 0;                     ///< For a Queue: which item, from 1,
  std::string item{};  ///< and its bytes as text. A long one is cut to 64 bytes, in the middle.

  /// Ignores the time.
  bool operator==(const Failure& other) const {
    return pid == other.pid && label == other.label && reason == other.reason && lost == other.lost &&
           address == other.address;
  }
};

/// A labelled task, a lease, all unlabelled tasks of one process, a member of a Barrier, a permit, or the
/// holder of a lock.
struct Holder {
  pid_t pid = 0;
  std::string label{};
  std::int64_t tasks = 0;
  std::string address{};
  std::chrono::sys_seconds since{};  ///< The epoch where unknown.
  std::int64_t slot = -1;            ///< A permit's first slot. -1 for every other holder.
  /// Tells whether `pid` means this holder where you are, or belongs to another host or PID namespace: the
  /// holder's /proc/PID/maps has a mapping with this file offset. For `exec`, its parent's has. 0 if remote.
  std::uint64_t fingerprint = 0;
  std::vector<std::int64_t> slots{};  ///< A permit's, in rising order. Each is one of its `tasks`.
  std::uint64_t item_id = 0;          ///< For a Queue, as in a Failure.
  std::string item{};
};

struct Waiter {
  pid_t pid = 0;
  std::chrono::sys_seconds since{};
  bool daemon = false;            ///< The process is a daemon, which waits for one or more remote callers.
  std::uint64_t fingerprint = 0;  ///< As for a Holder.
  std::string label{};            ///< That of the task or permit that it waits to get.
};

/// One look at an object of any kind. The lists may lag the counts while others are at work.
struct Status {
  std::string name{};
  Kind kind = Kind::wait_group;
  std::int64_t count = 0;  ///< Unclaimed units plus running tasks.
  std::int64_t unclaimed = 0;
  std::int64_t waiters = 0;
  std::vector<Holder> holders{};
  std::vector<Failure> failures{};  ///< As in `TaskFailed`.
  std::int64_t failure_count = 0;   ///< Also counts those beyond the 64.
  std::vector<Waiter> waiting{};
  std::chrono::nanoseconds linger{};
  /// The members that have not come or await a replacement, each of them one of the `unclaimed`. For a
  /// Barrier, also the members that have not arrived in this phase. One without a label is given by its pid
  /// or address.
  std::vector<std::string> missing{};
  std::int64_t size = 0;    ///< A group's limit, a Semaphore's slots or a Barrier's first parties. Else 0.
  std::uint64_t phase = 0;  ///< How many phases of a Barrier have completed.
  std::chrono::nanoseconds replace_within{};  ///< As in `Options`, or 0.
  /// The members that failed or died and may still be replaced, oldest first. These do not count as failures
  /// yet.
  std::vector<Failure> vacancies{};

  // For a Queue, `count` is the items that have not ended, `unclaimed` those that wait, and `size` its
  // capacity.
  std::int64_t ended = 0;  ///< How many items are done or failed.
  std::int64_t bytes = 0;  ///< How much of the capacity is used.
  std::int64_t attempts = 0;
  bool closed = false;
  std::vector<std::string> next{};  ///< The first 8 items that wait, as in a Failure.
};

/// One line for people, such as `"gzip" (pid 41) was lost: killed by SIGKILL`, already `printable`.
CONVENE_API std::string to_string(const Failure& failure);

/// One line for people, such as `"gzip" (pid 41)`, already `printable`.
CONVENE_API std::string to_string(const Holder& holder);

/// One line for people, such as `"db", "web"`, already `printable`. A long list ends in "and 90 more".
CONVENE_API std::string to_string(const std::vector<std::string>& names);

/// Escapes control characters and invalid UTF-8, so that a user's text is safe in a log or terminal.
CONVENE_API std::string printable(std::string_view text);

}  // namespace convene
