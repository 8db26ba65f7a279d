#pragma once

// WaitGroup, Barrier, Semaphore, Cond, Mutex and Shared for Linux processes. Kill any process at any
// instruction: nobody hangs on what it held, nobody is told that lost work succeeded, and the report says who
// died.
//
// Every kind has the same three factories:
//   create          makes the object; `already_exists` if the name is taken. An empty name picks a new one.
//   open            joins it; `not_found` once `Options::appear_timeout` has passed.
//   open_or_create  does whichever applies.
// Handles are movable and thread-safe, and keep working in a forked child, which inherits no task or lock.

#include <convene/barrier.hpp>
#include <convene/cond.hpp>
#include <convene/error.hpp>
#include <convene/mutex.hpp>
#include <convene/objects.hpp>
#include <convene/options.hpp>
#include <convene/poller.hpp>
#include <convene/queue.hpp>
#include <convene/semaphore.hpp>
#include <convene/shared.hpp>
#include <convene/status.hpp>
#include <convene/wait_group.hpp>
