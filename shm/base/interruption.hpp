#pragma once

#include <unistd.h>

namespace convene::shm {

/// Lets an interpreter that embeds the library run its signal handlers during a wait, which keeps its place
/// meanwhile. A blocked thread calls this, unless it is null, whenever it wakes and the wait is not over:
/// after a signal, and at every tick. Throwing a `std::exception` cancels the wait. Set it before the first
/// wait.
inline void (*between_sleeps)() = nullptr;

/// How `spawn` forks. An interpreter has to prepare for that, and cannot in a fork handler: taking its lock
/// there deadlocks with the handlers of other libraries.
inline pid_t (*fork_for_spawn)() = fork;

}  // namespace convene::shm
