/*
 * shm/owner/loan.hpp and its users, in client/local/wait_group.cpp and shm/objects/lifetime.cpp. The loan is
 * private to a process, so these are the threads of one. Each has a handle of one group and starts tasks with
 * it, and may drop the handle before its last task ends.
 *
 * A fault halts one thread, which is more than a real death or stop can do. After each of FORKS forks the model
 * follows the child. A thread that was inside a call is gone there. One that was between calls stands for the
 * child's use of the handle and the task that it left.
 *
 * Checked: nobody touches the object once it is destroyed, and no two tasks have the loan. The object is
 * destroyed once every thread has finished. A thread waits for good only after a fault, and then for the
 * ForkGuard or under it.
 */

#include "common.pml"

#ifndef THREADS
#define THREADS 2
#endif
#ifndef ROUNDS
#define ROUNDS 2
#endif
#ifndef FORKS
#define FORKS 0
#endif

#define held 1
#define returning 2
#define tagged(phase) (this_process * 4 + phase)

byte this_process = 1;
bool fork_guard;

byte references = THREADS; /* The count of the shared_ptr. */
byte state;
bool orphaned;
byte orphaned_in; /* The object's entry in `orphans`, or 0. */
byte counter;     /* The tasks in this process's counter. */

/* Ghosts. */
bool destroyed;
byte borrowers;
bool in_call[THREADS];
bool finished[THREADS];
hidden byte i;

#define touch assert(!destroyed)

inline hold_forks() { d_step { !fork_guard -> fork_guard = true } }
inline allow_forks() { fork_guard = false }

inline destroy() { d_step { touch; destroyed = true; orphaned_in = 0 } }

/* The deleter in `share` runs for the last. Its loop in `leave_to_borrower` is a wait here. */
inline drop_reference() {
  if
  :: d_step { references > 1 -> touch; references-- }
  :: d_step { references == 1 -> touch; references-- };
     hold_forks();
     d_step { touch; orphaned = true };
     if
     :: d_step { state == tagged(held) -> touch }; orphaned_in = this_process
     :: d_step { state != tagged(held) && state != tagged(returning) -> touch }; destroy()
     fi;
     allow_forks()
  fi
}

/* Another process may have changed the group's word, so a toggle may always fail. */
inline try_toggle(from, to, toggled) {
  if
  :: d_step { counter == from -> touch; counter = to; toggled = true }
  :: d_step { touch; toggled = false }
  fi
}

inline borrow_or_share() {
  d_step { touch; borrowed = state / 4 != this_process };
  if
  :: d_step { borrowed -> touch; state = tagged(held); borrowers++; assert(borrowers == 1) }
  :: d_step { !borrowed -> touch; references++ }
  fi
}

/* `try_give_back` before its swap, and after it. `returned` comes in as the result of the swap. */
inline begin_return() { d_step { touch; state = tagged(returning) } }
inline end_return() {
  d_step { touch; returned = returned && !orphaned };
  d_step { touch; state = (returned -> 0 : tagged(held)); borrowers = borrowers - returned }
}

inline end_loan() {
  begin_return();
  d_step { touch; returned = state != 0; state = tagged(returning) };
  end_return();
  if
  :: returned
  :: else -> hold_forks(); destroy(); allow_forks()
  fi
}

/* The object may be gone, so this does not touch it unless it is an orphan. */
inline end_inherited_loan() {
  hold_forks();
  if
  :: orphaned_in != 0 && orphaned_in != this_process -> destroy()
  :: else
  fi;
  allow_forks()
}

inline start() {
  try_toggle(0, 1, toggled);
  if
  :: toggled -> borrow_or_share()
  :: else -> d_step { touch; counter++ }; d_step { touch; references++; borrowed = false }
  fi;
  d_step { process = this_process; toggled = false }
}

inline end_slowly() {
  if
  :: d_step { process == this_process && !toggled -> touch; counter-- }
  :: else
  fi;
  if
  :: !borrowed -> drop_reference()
  :: borrowed && process == this_process -> end_loan()
  :: borrowed && process != this_process -> end_inherited_loan()
  fi
}

/* `fail` and the destructor are the same as a `done` whose toggle fails, less its first steps. */
inline end_task() {
  if
  :: process == this_process && borrowed ->
     begin_return();
     atomic { try_toggle(1, 0, toggled); returned = toggled };
     end_return()
  :: process == this_process && !borrowed -> try_toggle(1, 0, toggled)
  :: true
  fi;
  if
  :: returned
  :: else -> end_slowly()
  fi;
  d_step { process = 0; borrowed = false; toggled = false; returned = false }
}

active [THREADS] proctype thread() provided (running_freely) {
  bool has_handle = true;
  byte process; /* Of its task, or 0 while it has none. */
  byte rounds;
  bool borrowed, toggled, returned;
  do
  :: d_step { has_handle && process == 0 && rounds < ROUNDS -> in_call[me] = true; rounds++ };
     start();
     in_call[me] = false
  :: d_step { process != 0 -> in_call[me] = true };
     end_task();
     in_call[me] = false
  :: d_step { has_handle -> in_call[me] = true; has_handle = false; rounds = 0 };
     drop_reference();
     in_call[me] = false
  :: !has_handle && process == 0 -> break
  od;
  finished[me] = true
}

active proctype forker() {
  do
  :: d_step {
       this_process <= FORKS && !fork_guard;
       this_process++;
       counter = 0;
       borrowers = 0;
       for (i : 0 .. THREADS - 1) { halted[i] = halted[i] || in_call[i] }
     }
  od
}

active proctype fate() {
  byte victim;
  strike(THREADS)
}

active proctype judge() {
  bool unfinished;
  timeout;
  d_step {
    for (i : 0 .. THREADS - 1) {
      assert(finished[i] || halted[i] || (faults != 0 && fork_guard));
      unfinished = unfinished || !finished[i]
    };
    assert(destroyed || unfinished)
  }
}
