#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stop_token>

namespace convene {

/// A linger or timeout that never ends.
inline constexpr std::chrono::nanoseconds forever = std::chrono::nanoseconds::max();

struct Options {
  /// Where the objects live, on a tmpfs. Empty means $CONVENE_DIR, else /dev/shm/convene-<uid>.
  std::filesystem::path directory{};
  /// How long a new object outlives its last user. Unset means not at all for `create`; for
  /// `open_or_create` it means 24 h for a group, not at all for a Barrier, and `forever` for the other kinds.
  std::optional<std::chrono::nanoseconds> linger{};
  /// How long `open` waits for a missing name.
  std::chrono::nanoseconds appear_timeout{};
  /// For a group: how many tasks may run at once, from 1 to `max_size`. Opening a group that has another
  /// limit, or none, is `wrong_kind`. Unset makes a group without a limit, and opens any.
  std::optional<std::int64_t> limit{};
  /// For a group or a Barrier: how long the place of a member that failed or died stays open, while waits go
  /// on. Opening an object that has another time, or none, is `wrong_kind`. Unset or zero makes none, and
  /// opens any.
  std::optional<std::chrono::nanoseconds> replace_within{};
  /// For a Queue: how many bytes its items may have together, from 1 to `max_capacity`, and after how many
  /// deaths of its holders an item fails, from 1 to `max_attempts`. Opening a queue that has others is
  /// `wrong_kind`. Unset makes 16 MiB and 3, and opens any.
  std::optional<std::int64_t> capacity{};
  std::optional<std::int64_t> attempts{};
};

struct WaitOptions {
  /// Throw at the first failure, while other tasks still run.
  bool fail_fast = false;
  /// A stop request ends the wait with `Errc::cancelled`.
  std::stop_token stop{};
  /// Never give up on unclaimed units. Otherwise a wait with a failure on record gives up on them after 2 s
  /// in which no task has run.
  bool keep_going = false;
  /// As `fail_fast`, and a count of zero does not end the wait. It watches a group that is used again and
  /// again.
  bool until_failure = false;
};

/// Bounds the wait for room of `go` or `spawn` on a group with a limit. Neither stops a task that has begun.
struct RoomOptions {
  /// When it has passed, the call throws `timed_out` and changes nothing. Zero only tries.
  std::chrono::nanoseconds timeout = forever;
  /// A stop request ends the wait with `Errc::cancelled`.
  std::stop_token stop{};
};

namespace detail {

enum class Opening { create, open, open_or_create };

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline never = Deadline::max();

/// Saturates, so that `hours::max()` means never and does not wrap into the past.
template <class Rep, class Period>
Deadline deadline_after(std::chrono::duration<Rep, Period> timeout) {
  constexpr std::chrono::duration<double> century = std::chrono::years(100);
  if (timeout <= timeout.zero()) return Deadline{};
  if (!(std::chrono::duration<double>(timeout) < century)) return never;
  return Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
}

/// Reads another clock once; from then on the timeout runs on the monotonic clock.
template <class OtherClock, class Duration>
Deadline deadline_at(std::chrono::time_point<OtherClock, Duration> time) {
  using Wide = std::chrono::duration<long double, std::nano>;
  return deadline_after(Wide(time.time_since_epoch()) - Wide(OtherClock::now().time_since_epoch()));
}

}  // namespace detail
}  // namespace convene
