/*
 * A retry in a group: shm/kinds/claims.cpp, settle.cpp and GroupWait::poll. The group has one member. Its first holder
 * fails, and a second claims it again and succeeds or fails, while one process waits and another clears the failures.
 * group.pml covers ringing and deaths, which here only leave a change unsettled.
 *
 * Checked: a wait succeeds only after the member's work has; the totals count the failures that stand; and
 * once nothing more happens, it does not go on at a count of zero.
 */

#include "common.pml"

#ifndef CLEARERS
#define CLEARERS 0
#endif

mtype = { nothing, fail, retry, finish, clear };

typedef Word {
  byte version;
  mtype op = nothing;
  byte running = 1;
  bool waited
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.running = from.running; to.waited = from.waited
#define forget(w) w.version = 0; w.op = nothing; w.running = 1; w.waited = false
#define same(a, b) (a.version == b.version && a.waited == b.waited)

Word word;
byte failures, failures_stamp, cleared, cleared_stamp, released, released_stamp;

/* Ghosts. */
bool succeeded, waiter_is_done;
byte standing; /* The failures that were not withdrawn, cleared or not. */

#define LOCALS Word w; byte total, stamp, before, before_stamp
#define forget_cells total = 0; stamp = 0; before = 0; before_stamp = 0

inline settle() {
  if
  :: d_step { w.op == fail -> advance(failures_stamp, w.version, failures++) }
  :: d_step { w.op == retry -> advance(failures_stamp, w.version, failures--) }
  :: d_step { w.op == clear -> total = failures; stamp = failures_stamp };
     if
     :: d_step { stamp < w.version && total != cleared }; d_step { advance(cleared_stamp, stamp, cleared = total) }
     :: else
     fi
  :: else
  fi;
  /* Group::settle_state */
  if
  :: d_step { w.waited && w.running == 0 -> before = cleared; before_stamp = cleared_stamp };
     d_step { total = failures; stamp = failures_stamp };
     d_step {
       if
       :: stamp <= w.version -> advance(released_stamp, w.version, released = (total == before -> before_stamp : stamp))
       :: else
       fi;
       forget_cells
     }
  :: else -> d_step { forget_cells }
  fi
}

/* Sets `done` unless the plan declines. A retry needs a record that is not cleared. */
inline commit(next_op) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { next_op == retry && failures == cleared -> forget(w); done = false }; break
     :: else
     fi;
     if
     :: d_step {
          same(w, word);
          word.version++;
          word.op = next_op;
          word.waited = next_op == retry || (word.waited && word.running > 0);
          if
          :: next_op == fail -> word.running--; standing++
          :: next_op == finish -> word.running--; succeeded = true
          :: next_op == retry -> word.running++; standing--
          :: else
          fi;
          copy(w, word);
          done = true
        };
        settle();
        atomic { forget(w) };
        break
     :: d_step { !same(w, word) -> forget(w) }
     fi
  od
}

active proctype first() provided (running_freely) {
  LOCALS;
  bool done;
  commit(fail)
}

active proctype second() provided (running_freely) {
  LOCALS;
  bool done;
  commit(retry);
  if
  :: done -> commit(finish)
  :: done -> commit(fail)
  fi
}

active [CLEARERS] proctype clearer() provided (running_freely) {
  LOCALS;
  bool done;
  commit(clear)
}

/* Tasks::snapshot. Leaves the failures since the ticket, which is that of the start, in `total`. */
inline snapshot() {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { failures_stamp <= w.version -> total = failures }; break
     :: d_step { failures_stamp > w.version -> forget(w) }
     fi
  od;
  skip
}

active proctype waiter() {
  LOCALS;
  byte ticket, zero;
  bool failing;
  do
  :: snapshot();
     d_step { failing = total > 0; total = 0; zero = released_stamp };
     if
     :: d_step { zero > ticket -> zero = released_stamp; failing = released > 0 };
        if
        :: !failing -> assert(succeeded); break
        :: failing -> snapshot()
        fi;
        if
        :: total > 0 -> break
        :: d_step { total == 0 -> ticket = zero }
        fi
     :: zero <= ticket && w.running == 0 && !failing -> assert(succeeded); break
     :: zero <= ticket && w.running == 0 && failing ->
        snapshot();
        if
        :: total > 0 -> break
        :: else
        fi
     :: d_step { zero <= ticket && w.running > 0 && !w.waited -> word.waited = word.waited || same(w, word) }
     :: zero <= ticket && w.running > 0 && w.waited -> word.version != w.version
     fi;
     d_step { forget(w); zero = 0; failing = false }
  od;
  waiter_is_done = true
}

active proctype fate() {
  byte victim;
  strike(2 + CLEARERS)
}

active proctype rest() {
  timeout;
  assert(waiter_is_done || word.running > 0);
  assert(faults > 0 || failures == standing)
}
