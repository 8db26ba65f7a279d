#pragma once

// Objects through a daemon, from any host. Link `convene::remote`.
//
// Every call is repeated across broken connections, restarts and addresses, and takes effect once. A call
// that gives up throws `unavailable`, and may or may not have taken effect. Once a process has used this
// header, its forked children must exec before they do: there, every call throws `unavailable` at once.

#include <convene/remote/barrier.hpp>
#include <convene/remote/cond.hpp>
#include <convene/remote/objects.hpp>
#include <convene/remote/options.hpp>
#include <convene/remote/semaphore.hpp>
#include <convene/remote/shared.hpp>
#include <convene/remote/wait_group.hpp>
