#pragma once

// How a program tells the outcome of its task: by its exit, or by saying that it is ready. `WaitGroup::exec`
// and the command line both read it here.

#include <sys/types.h>

#include <convene/error.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace convene::detail {

/// Why a program that ended with this status has failed its task, if it has. One that was to say that it is
/// ready has failed by ending at all.
CONVENE_API std::optional<std::string> failure_of_exit(int status, bool awaited_ready);

/// Such as `cannot run "gzpi": No such file or directory`, for the `errno` of an exec.
CONVENE_API std::string failure_to_start(std::string_view program, int error);

/// Throws unless the task of a program in `group` can pass to the group `then`.
CONVENE_API void check_then(std::string_view group, std::string_view then, bool until_ready);
/// A program that is ready cannot wait for room in that second group.
[[noreturn]] CONVENE_API void throw_no_room(std::string_view then);
/// Why the first task has failed, if the second could not begin.
CONVENE_API std::string failure_to_hand_over(const Error& error);

/// The listening end of systemd's readiness protocol, for one program.
///
/// Keep reading for as long as the program runs: `systemd-notify` fails if its later messages are not read.
class CONVENE_API ReadySocket {
 public:
  /// The environment variable that gives the program `address`.
  static constexpr const char* variable = "NOTIFY_SOCKET";

  ReadySocket();
  ReadySocket(const ReadySocket&) = delete;
  ReadySocket& operator=(const ReadySocket&) = delete;
  ~ReadySocket();

  [[nodiscard]] const std::string& address() const { return address_; }
  /// Makes the socket's file, or returns false with `errno`. Whoever calls it must see to `unlink`. If all
  /// who would are killed, the next process that makes a ReadySocket deletes the file. Both are
  /// async-signal-safe.
  [[nodiscard]] bool bind() const;
  void unlink() const;
  /// Readable while there are messages. Closed at an exec.
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Takes the messages that have come, and returns whether one of them says READY=1. Other users are
  /// believed only in `program` and its descendants. Call it once more after the program has ended, since
  /// it may have spoken just before. Never blocks, and is async-signal-safe.
  [[nodiscard]] bool receive(pid_t program) const noexcept;

 private:
  std::string address_;
  int descriptor_;
};

}  // namespace convene::detail
