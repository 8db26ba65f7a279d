/*
 * shm/kinds/barrier.cpp. Members join, and then arrive and wait in each phase. A local one swaps half of the word.
 * A remote one commits, and its call may be repeated at any later time. The word keeps two bits of the phase here.
 *
 * Checked: a phase has one outcome for all; it completes only when every party has arrived or dropped out, and
 * at once then; a wait fails only if somebody has failed or died; nobody sleeps on after either; and without a
 * fault, no waiter needs a tick.
 */

#include "common.pml"

#ifndef MEMBERS
#define MEMBERS 2
#endif
#ifndef REMOTE
#define REMOTE 0 /* How many of them are remote. */
#endif
#ifndef PHASES
#define PHASES 2
#endif
#ifndef LEAVERS
#define LEAVERS 1 /* How many may drop out or fail at any time, also after a timeout. */
#endif
#ifndef REPEATS
#define REPEATS 0 /* Of an arrival of the first remote member. */
#endif
#ifndef RECOVERERS
#define RECOVERERS 0 /* One more comes when all else is at rest. */
#endif
#define MORTALS (MEMBERS + REPEATS + RECOVERERS)
#define WRAP 4

/* `fail` stands for every failure. */
mtype = { nothing, hold_one, finish, fail, arrive, completed, broken };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot;
  byte parties = MEMBERS; /* Unclaimed plus running. */
  byte arrived;
  byte phase;
  bool is_broken
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; \
  to.parties = from.parties; to.arrived = from.arrived; to.phase = from.phase; to.is_broken = from.is_broken
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.parties = MEMBERS; w.arrived = 0; w.phase = 0; \
  w.is_broken = false
#define same(a, b) (a.version == b.version && a.arrived == b.arrived && a.phase == b.phase)

Word word;
byte phases;
bool cell_running[MEMBERS];
byte cell_stamp[MEMBERS];
byte links[MEMBERS] = 9, links_stamp[MEMBERS]; /* At first, what an earlier occupant left. */
byte ticket[MEMBERS];                          /* The phase that the member is in. */

/* Ghosts. */
byte phases_completed;
byte arrivals[MEMBERS];
bool dropped[MEMBERS], waiting[MEMBERS];
mtype outcome[PHASES];
hidden byte i, all_came;

#define LOCALS Word w; byte base, now, k; bool is_broken, counted

/* completed_if_all_came. The ghosts must agree with it. */
inline complete() {
  all_came = true;
  for (i : 0 .. MEMBERS - 1) { all_came = all_came && (dropped[i] || arrivals[i] > phases_completed) };
  assert(word.is_broken || all_came == (word.arrived == word.parties));
  if
  :: !word.is_broken && all_came -> word.arrived = 0; word.phase = (word.phase + 1) % WRAP; phases_completed++
  :: else
  fi
}

inline settle() {
  if
  :: w.op == nothing
  :: d_step { w.op == hold_one -> advance(cell_stamp[w.slot], w.version, cell_running[w.slot] = true) };
     d_step { advance(links_stamp[w.slot], w.version, links[w.slot] = 0) }
  :: d_step { w.op == finish || w.op == fail -> advance(cell_stamp[w.slot], w.version, cell_running[w.slot] = false) }
  :: d_step { w.op == arrive -> advance(links_stamp[w.slot], w.version, links[w.slot]++) }
  fi
}

/* Leaves the number of completed phases in `now`. */
inline progress() {
  do
  :: base = phases;
     d_step { now = base + (word.phase + WRAP - base % WRAP) % WRAP; is_broken = word.is_broken };
     if
     :: d_step { phases == base -> base = 0 }; break
     :: d_step { phases != base -> base = 0; now = 0; is_broken = false }
     fi
  od
}

#define note_phase(phase) if :: phase % (WRAP / 2) == 0 && phases < phase -> phases = phase :: else fi

/* The code rings all sleepers in one step, which is one of the orders that this allows. */
inline ring_all() {
  do
  :: k == MEMBERS -> k = 0; break
  :: else ->
     if
     :: asleep[k] -> ring(k)
     :: else
     fi;
     k++
  od
}

/* Tasks::commit, with Barrier::next_state. `counted` is whether the member's links count it in `phase`. */
inline commit(next_op, who, phase_of_arrival) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: next_op == arrive ->
        progress();
        atomic { counted = is_broken || links[who] > phase_of_arrival; now = 0; is_broken = false };
        if
        :: d_step { counted -> counted = false; forget(w) }; break
        :: d_step { !counted -> note_phase(phase_of_arrival) }
        fi
     :: next_op == finish ->
        progress();
        atomic { counted = links[who] > now; now = 0; is_broken = false }
     :: d_step { next_op == fail && !cell_running[who] -> forget(w) }; break
     :: else
     fi;
     if
     :: d_step {
          same(w, word);
          word.version++;
          word.op = next_op;
          word.slot = who;
          if
          :: next_op == hold_one
          :: next_op == fail -> word.parties--; word.is_broken = true
          :: next_op == arrive -> word.arrived++; arrivals[who]++; complete()
          :: next_op == finish ->
             word.parties--;
             word.arrived = word.arrived - (counted && !word.is_broken);
             dropped[who] = true;
             complete()
          fi;
          counted = false;
          copy(w, word)
        };
        settle();
        if
        :: w.op == fail || (w.op != hold_one && w.arrived == 0) -> ring_all()
        :: else
        fi;
        atomic { forget(w) };
        break
     :: d_step { !same(w, word) -> forget(w); counted = false }
     fi
  od
}

/* The swap is a function of the value alone, so its loop has the effect of its last turn. */
inline arrive_locally() {
  d_step { note_phase(ticket[me]) };
  d_step { if :: links[me] == ticket[me] -> links[me]++ :: else fi };
  if
  :: word.is_broken
  :: d_step { !word.is_broken -> word.arrived++; arrivals[me]++; complete(); counted = word.arrived == 0 };
     if
     :: d_step { counted -> counted = false }; ring_all()
     :: else
     fi
  fi
}

#define conclude(result) assert(outcome[ticket[me]] == 0 || outcome[ticket[me]] == result); \
  outcome[ticket[me]] = result; assert((result == completed) == (phases_completed > ticket[me]))
#define may_leave (me >= MEMBERS - LEAVERS)

active [MEMBERS] proctype member() provided (running_freely) {
  LOCALS;
  commit(hold_one, me, 0);
  do
  :: ticket[me] == PHASES || may_leave -> break
  :: ticket[me] < PHASES ->
     if
     :: me < REMOTE -> commit(arrive, me, ticket[me])
     :: else -> arrive_locally()
     fi;
     /* nap, with BarrierWait::poll */
     do
     :: d_step { asleep[me] = true; waiting[me] = true };
        progress();
        if
        :: d_step { now > ticket[me] -> conclude(completed); now = 0; is_broken = false }; break
        :: d_step { now <= ticket[me] && is_broken -> conclude(broken) }; goto leave
        :: d_step { now <= ticket[me] && !is_broken -> now = 0 };
           if
           :: d_step { bell[me] -> bell[me] = false }
           :: may_leave -> goto leave
           fi
        fi
     od;
     atomic { asleep[me] = false; waiting[me] = false; ticket[me]++ }
  od;
leave:
  atomic { asleep[me] = false; bell[me] = false; waiting[me] = false; now = 0; is_broken = false };
  if
  :: may_leave -> commit(finish, me, 0)
  :: may_leave -> commit(fail, me, 0)
  :: else
  fi
}

/* It repeats the call under way, or an earlier one. The member does not leave, so its lease is live. */
active [REPEATS] proctype repeater() provided (running_freely) {
  LOCALS;
  byte phase;
  d_step { waiting[0] -> phase = ticket[0] };
  commit(arrive, 0, phase)
}

/* Tasks::recover_held */
inline recover() {
  atomic { copy(w, word) };
  settle();
  atomic { forget(w) };
  do
  :: suspect == MEMBERS -> suspect = 0; break
  :: else ->
     if
     :: cell_running[suspect] && dead[suspect] -> commit(fail, suspect, 0)
     :: else
     fi;
     suspect++
  od
}

active [RECOVERERS] proctype recoverer() provided (running_freely) {
  LOCALS;
  byte suspect;
  faults > 0;
  recover()
}

active proctype fate() {
  byte victim;
  strike(MORTALS)
}

/* Whenever all is at rest, there is a tick with its recovery. It must have been needless without a fault. */
active proctype tick() {
  LOCALS;
  byte suspect;
  timeout;
  if
  :: faults > 0 ->
     recover();
     atomic { for (i : 0 .. MEMBERS - 1) { bell[i] = waiting[i] }; skip };
     timeout
  :: else
  fi;
  atomic {
    for (i : 0 .. MEMBERS - 1) {
      assert(!dead[i] || !cell_running[i]);
      assert(halted[i] || !waiting[i] || (faults > 0 && !word.is_broken && phases_completed == ticket[i]))
    }
  }
}
