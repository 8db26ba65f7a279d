/*
 * The relay of shm/owner/doorbell.cpp: WAITERS wait on a group once each, while one process brings its count
 * to zero ROUNDS times. With OLD, that process is of version 0.2, and posts only semaphores. The first
 * TIMEOUTS waiters may give up in any sleep. The last IGNORERS wait for something else, as a wait
 * `until_failure` does. At most MOST follow one relay.
 *
 * Checked: every waiter whose zero has come wakes without a tick. A death can lose a ring, as it always can.
 */

#include "common.pml"

#ifndef WAITERS
#define WAITERS 3
#endif
#ifndef ROUNDS
#define ROUNDS 2
#endif
#ifndef OLD
#define OLD 0
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 1
#endif
#ifndef IGNORERS
#define IGNORERS 1
#endif
#ifndef MOST
#define MOST 2
#endif

mtype = { alone, leads, follows };

byte version;
byte common_bell;
byte relay; /* 1 plus its process, or 0. One word holds this and `followers`. */
byte followers;
byte ticket[WAITERS];
bool waiting[WAITERS]; /* A ghost. */
hidden byte i;

#define is_over(one) (one < WAITERS - IGNORERS && version > ticket[one])

inline wake_followers() {
  d_step { any = followers != 0; relay = 0; followers = 0 };
  if
  :: d_step { any -> common_bell++; any = false }
  :: else
  fi
}

active [WAITERS] proctype waiter() {
  mtype part;
  byte rings;
  bool any, first = true, gave_up;
  d_step { ticket[me] = version; waiting[me] = true };
  do
  :: rings = common_bell;
     asleep[me] = true;
     d_step {
       if
       :: first && relay == 0 -> relay = me + 1; part = leads
       :: first && relay != 0 && followers < MOST -> followers++; part = follows
       :: else -> part = alone
       fi;
       first = false
     };
     d_step { /* No ringer takes a follower's mark for a ticket. */
       if
       :: part == follows && asleep[me] -> asleep[me] = false
       :: part == follows && !asleep[me] -> part = alone
       :: else
       fi
     };
     if
     :: is_over(me)
     :: else ->
        if
        :: part == follows && common_bell != rings
        :: d_step { part != follows && bell[me] -> bell[me] = false }
        :: d_step { me < TIMEOUTS -> gave_up = true }
        fi
     fi;
     asleep[me] = false;
     if
     :: part == leads && relay == me + 1 || part == follows && common_bell == rings -> wake_followers()
     :: else
     fi;
     if
     :: d_step { gave_up || is_over(me) -> waiting[me] = false; rings = 0; part = 0 }; break
     :: else
     fi
  od
}

active proctype ringer() {
  byte next;
  bool any;
  do
  :: d_step { version < ROUNDS -> version++; next = 0 };
     do
     :: next < WAITERS && ticket[next] < version -> ring(next); next++
     :: next < WAITERS && ticket[next] >= version -> next++
     :: next == WAITERS -> break
     od;
     if
     :: !OLD -> wake_followers()
     :: else
     fi
  :: break
  od
}

active proctype judge() {
  timeout;
  d_step { for (i : 0 .. WAITERS - 1) { assert(!waiting[i] || !is_over(i)) } }
}
