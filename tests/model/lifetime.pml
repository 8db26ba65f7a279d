/*
 * shm/objects/lifetime.cpp for one object whose creator has just died: users open and leave while visitors
 * decide on expiry. The linger may run out at any step.
 *
 * Checked: the object never ends while a user has it open, and it ends once nobody has.
 */

#include "common.pml"

#ifndef USERS
#define USERS 2
#endif
#ifndef VISITORS
#define VISITORS 1
#endif
#ifndef LINGERS
#define LINGERS 1
#endif

mtype = { in_use, lingering, life_ended };

mtype phase = in_use;
byte detail;
byte draws; /* Also stands for the clock. */
bool open_byte[PROCESSES];
bool joined[PROCESSES]; /* A ghost. */
hidden byte i;
hidden byte any;

#define LOCALS mtype seen_phase, next_phase; byte seen_detail; bool locked

#define find_living(flags) any = false; for (i : 0 .. USERS - 1) { any = any || (flags[i] && !dead[i]) }

/* `seen_phase` ends up as life_ended unless the object lives. */
inline update_lifetime(in_time) {
  do
  :: atomic { seen_phase = phase; seen_detail = detail };
     if
     :: seen_phase == life_ended -> break
     :: seen_phase == lingering && in_time -> break
     :: d_step { seen_phase != life_ended -> find_living(open_byte); locked = any }
     fi;
     if
     :: locked && seen_phase == in_use -> break
     :: locked && seen_phase == lingering -> next_phase = in_use
     :: !locked -> next_phase = (seen_phase == in_use && LINGERS -> lingering : life_ended)
     fi;
     if
     :: d_step {
          phase == seen_phase && detail == seen_detail;
          phase = next_phase; seen_phase = next_phase; draws++; detail = draws;
          find_living(joined);
          assert(phase != life_ended || !any)
        };
        break
     :: else
     fi
  od;
  atomic { seen_detail = 0; next_phase = 0; locked = false }
}

active [USERS] proctype user() provided (running_freely) {
  LOCALS;
  /* try_open */
  update_lifetime(true);
  if
  :: seen_phase == life_ended -> goto gone
  :: else -> open_byte[me] = true
  fi;
  /* try_mark_in_use */
  if
  :: d_step { phase != life_ended -> phase = in_use; draws++; detail = draws; joined[me] = true }
  :: phase == life_ended -> open_byte[me] = false; goto gone
  fi;
  /* leave_as_user */
  atomic { joined[me] = false; open_byte[me] = false };
  update_lifetime(true);
gone:
  skip
}

active [VISITORS] proctype visitor() provided (running_freely) {
  LOCALS;
  update_lifetime(true)
}

active proctype fate() {
  byte victim;
  strike(USERS + VISITORS)
}

active proctype sweep() {
  LOCALS;
  timeout;
  update_lifetime(false);
  update_lifetime(false);
  atomic { find_living(open_byte); assert(any || phase == life_ended) }
}
