#pragma once

#include "client/cli/verb.hpp"

namespace convene::cli {

/// count.cpp: making a group and changing its count.
extern const Verb create_verb, add_verb, expect_verb, done_verb, clear_verb;
/// run.cpp: running CMD.
extern const Verb go_verb, run_verb, once_verb, ready_verb;
/// wait.cpp.
extern const Verb wait_verb;
/// arrive.cpp.
extern const Verb arrive_verb;
/// locks.cpp: Semaphore, Mutex and Cond.
extern const Verb lock_verb, repair_verb, signal_verb, broadcast_verb;
/// queue.cpp.
extern const Verb put_verb, work_verb, close_verb;
/// values.cpp.
extern const Verb set_verb, get_verb;
/// objects.cpp: objects of any kind.
extern const Verb ls_verb, status_verb, resize_verb, rm_verb, gc_verb;

}  // namespace convene::cli
