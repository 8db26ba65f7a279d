/*
 * shm/kinds/lock.cpp and lock.hpp, as a ValueLock uses them, with a value of two halves.
 *
 * `release` has no fence, so its load of `wake_wanted` may come before its store. With UNFENCED, the model lets
 * it. Time is a choice: patience and grace may run out at any step.
 *
 * Checked: one holder at a time; the holder sees the last commit, whole; every living locker gets in unless
 * a stopped one holds the lock; and with the fence and without a fault, no sleeper needs a tick.
 */

#include "common.pml"

#ifndef LOCKERS
#define LOCKERS 2
#endif
#ifndef TURNS
#define TURNS 1
#endif
#ifndef UNFENCED
#define UNFENCED 0
#endif
#ifndef RESERVING
#define RESERVING 0 /* Whether patience may run out. */
#endif
#ifndef RECOVERERS
#define RECOVERERS 0 /* One more comes when all else is at rest. */
#endif
#define MORTALS (LOCKERS + RECOVERERS)

/* A locker's seat and slot are its process number plus 1. */
#define my_slot (me + 1)

byte lock_seat;
bool lock_dirty;
byte reserved_for;
bool grace_started;
bool wake_wanted;
byte sleepers;
byte value[2], backup[2];

/* Ghosts. */
byte commits;
bool wanting[PROCESSES];
hidden byte i;

#define LOCALS byte k; bool found, was_dirty

/* `ring`, with the count of sleepers. `found` says whether the slot was armed. */
inline dismiss(slot) {
  if
  :: d_step { asleep[slot - 1] -> asleep[slot - 1] = false; found = true }; sleepers--; bell[slot - 1] = true
  :: d_step { !asleep[slot - 1] -> found = false }
  fi
}

inline disarm() {
  if
  :: d_step { asleep[me] -> asleep[me] = false }; sleepers--
  :: !asleep[me]
  fi
}

inline wake() {
  if
  :: !wake_wanted
  :: d_step { wake_wanted -> wake_wanted = false };
     k = reserved_for;
     if
     :: k != 0 -> dismiss(k)
     :: else
     fi;
     /* ring_next, which here always starts at the first slot. */
     k = 1;
     do
     :: !found && k <= LOCKERS && sleepers != 0 -> dismiss(k); k++
     :: else -> break
     od;
     atomic { k = 0; found = false }
  fi
}

/* Goes to `acquired` with the lock, or on without it. `slot` is 0 until the locker has one. */
inline try_acquire(slot) {
  if
  :: lock_seat != 0
  :: d_step { lock_seat == 0 -> was_dirty = lock_dirty };
     /* is_reserved_against */
     if
     :: reserved_for == 0 || reserved_for == slot -> found = true
     :: d_step { reserved_for != 0 && reserved_for != slot && !grace_started -> grace_started = true; k = reserved_for };
        dismiss(k);
        atomic { k = 0; found = false }
     :: reserved_for != 0 && reserved_for != slot && grace_started
     :: d_step { reserved_for != 0 && reserved_for != slot && grace_started -> reserved_for = 0; grace_started = false; found = true }
     fi;
     if
     :: atomic { found && lock_seat == 0 && lock_dirty == was_dirty -> lock_seat = my_slot; found = false; goto acquired }
     :: atomic { else -> found = false; was_dirty = false }
     fi
  fi
}

inline stop_waiting() {
  disarm();
  d_step { if :: reserved_for == my_slot -> reserved_for = 0; grace_started = false :: else fi };
  if
  :: sleepers == 0
  :: else ->
     wake_wanted = true;
     if
     :: lock_seat == 0 -> wake()
     :: else
     fi
  fi
}

inline release(dirty) {
  if
#if UNFENCED
  :: !wake_wanted -> d_step { lock_seat = 0; lock_dirty = dirty; commits = commits + 1 - dirty }
#endif
  :: d_step { lock_seat = 0; lock_dirty = dirty; commits = commits + 1 - dirty };
     wake()
  fi
}

active [LOCKERS] proctype locker() provided (running_freely) {
  LOCALS;
  byte turns;
  bool deferring, has_slot;
  do
  :: turns == TURNS -> break
  :: atomic { else -> wanting[me] = true };
     try_acquire(0);
     has_slot = true; /* LockWait::park */
     do
     :: if
#if RESERVING
        :: d_step { reserved_for != my_slot && (reserved_for == 0 || reserved_for > my_slot) -> reserved_for = my_slot; grace_started = false }
#endif
        :: skip
        fi;
        deferring = reserved_for != 0 && reserved_for != my_slot && lock_seat == 0;
        sleepers++;
        asleep[me] = true;
        wake_wanted = true;
        try_acquire(my_slot);
        if
        :: d_step { bell[me] -> bell[me] = false }
        :: deferring
#if RESERVING
        :: me == 0 && turns == 0 -> /* One locker times out. */
           stop_waiting();
           goto next
#endif
        fi;
        disarm();
        try_acquire(my_slot)
     od;
acquired:
     if
     :: atomic { has_slot -> deferring = false; has_slot = false }; stop_waiting()
     :: else
     fi;
     /* ValueLock::adopt */
     if
     :: atomic { was_dirty -> was_dirty = false }; value[0] = backup[0]; value[1] = backup[1]
     :: else -> backup[0] = value[0]; backup[1] = value[1]; lock_dirty = true
     fi;
     d_step { assert(lock_seat == my_slot && value[0] == commits && value[1] == commits); value[0]++ };
     if
     :: value[1]++; release(false)
     :: release(true) /* An exception destroys the guard. */
     fi;
next:
     atomic { wanting[me] = false; deferring = false; has_slot = false; turns++ }
  od
}

/* Lock::recover_held */
inline recover() {
  if
  :: d_step { lock_seat != 0 && dead[lock_seat - 1] -> k = lock_seat };
     if
     :: d_step { lock_seat == k -> lock_seat = 0 };
        for (k : 1 .. LOCKERS) { dismiss(k) }
     :: lock_seat != k
     fi;
     atomic { k = 0; found = false }
  :: else
  fi
}

active [RECOVERERS] proctype recoverer() provided (running_freely) {
  LOCALS;
  faults > 0;
  recover()
}

active proctype fate() {
  byte victim;
  strike(MORTALS)
}

/* Whenever all is at rest, there is a tick with its recovery: one for each fault and each unfenced release. */
active proctype tick() {
  LOCALS;
  byte ticks;
  do
  :: timeout ->
     atomic {
       found = false;
       for (i : 0 .. LOCKERS - 1) { found = found || (wanting[i] && !halted[i]) };
       if
       :: found && (lock_seat == 0 || dead[lock_seat - 1] || !halted[lock_seat - 1]) -> found = false
       :: else -> break
       fi
     };
     atomic { assert(ticks < faults + UNFENCED * LOCKERS * TURNS); ticks++ };
     recover();
     atomic { for (i : 0 .. LOCKERS - 1) { bell[i] = true }; skip }
  od
}
