#pragma once

// Lets the daemon hear that a process has begun to exit, before the kernel frees its memory.
//
// The only thing that the kernel does for a dying process that early is to go through its robust futexes. If
// a thread's list names an operation in progress on a futex that is zero, the kernel wakes one waiter of that
// futex and writes nothing. So a process names the word in the daemon's alarm file, on which the daemon
// waits. An alarm says only "look now": it may be spare or lost, and it does not tell who is exiting.

#include <memory>
#include <string>

namespace convene::shm {

/// The daemon's file in the directory. It holds one 32-bit zero.
inline constexpr const char* exit_alarm_file = ".convened.exits";

/// While any is set, the end of this process's first thread raises the alarm of the directory that was named
/// last. Needs a ForkGuard.
class ExitAlarm {
 public:
  /// Does nothing if no daemon has run on the directory.
  void set(const std::string& directory);

 private:
  std::shared_ptr<void> mapping_;
};

}  // namespace convene::shm
