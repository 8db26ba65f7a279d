/*
 * A Barrier with replace_within: shm/kinds/barrier.cpp, claims.cpp, losses.cpp and settle.cpp. Processes 0 and 1 have
 * joined. Process 1 may fail or die at any time, and process 2 takes its vacancy. A recoverer turns the dead
 * into vacancies, and may find at any time that one has lapsed. barrier.pml covers ringing and the phase's high bits.
 *
 * Checked: a phase completes exactly when both places are held and their present holders have arrived;
 * a replacement begins with the first phase that has not completed; all members count the same
 * replacements; a vacancy is filled or lapses, and never both.
 */

#include "common.pml"

#ifndef PHASES
#define PHASES 1
#endif
#ifndef FAILS
#define FAILS 0 /* Whether process 1 may fail, and its vacancy lapse. */
#endif
#define MEMBERS 3
#define NONE 9

mtype = { nothing, hold_member, arrive, lose, free, running, vacancy, record };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot;
  byte arrived;
  byte phase;
  bool is_broken
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; \
  to.arrived = from.arrived; to.phase = from.phase; to.is_broken = from.is_broken
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.arrived = 0; w.phase = 0; w.is_broken = false

Word word;
mtype cell[MEMBERS] = { running, running, free };
byte cell_stamp[MEMBERS], links[MEMBERS], links_stamp[MEMBERS];
#define counter 1 /* Of the replacement's slot. */
byte retaken, retaken_stamp, retaken_before, retaken_before_stamp;

/* Ghosts. */
byte holders = 2, arrivals, refills, refills_before[PHASES + 1];
bool has_arrived[MEMBERS], is_vacant[MEMBERS];
hidden byte i;

#define LOCALS Word w; byte seen, phase; mtype found

inline settle() {
  if
  :: w.op == nothing
  :: d_step { w.op == arrive -> advance(links_stamp[w.slot], w.version, links[w.slot]++) }
  :: w.op == lose ->
     d_step { found = (cell_stamp[w.slot] < w.version -> cell[w.slot] : free) };
     d_step { if :: found != free -> advance(links_stamp[w.slot], w.version, links[w.slot] = NONE) :: else fi };
     d_step {
       if
       :: found != free -> advance(cell_stamp[w.slot], w.version, cell[w.slot] = (found == running -> vacancy : record))
       :: else
       fi;
       found = 0
     }
  :: w.op == hold_member ->
     d_step { advance(retaken_stamp, w.version, retaken++) };
     d_step { advance(cell_stamp[counter], w.version, cell[counter] = free) };
     d_step { advance(cell_stamp[w.slot], w.version, cell[w.slot] = running) };
     seen = word.phase;
     d_step { advance(links_stamp[w.slot], w.version, links[w.slot] = seen); seen = 0 }
  fi
}

/* The swap, with Barrier::next_state. `seen` is whether the member's links count it in the phase under way. */
inline swap(next_op, who) {
  word.version++;
  word.op = next_op;
  word.slot = who;
  if
  :: next_op == arrive ->
     word.arrived++;
     has_arrived[who] = true;
     arrivals++;
     assert((word.arrived == 2) == (holders == 2 && arrivals == 2));
     if
     :: word.arrived == 2 ->
        word.arrived = 0;
        word.phase++;
        arrivals = 0;
        for (i : 0 .. MEMBERS - 1) { has_arrived[i] = false };
        refills_before[word.phase] = refills
     :: else
     fi
  :: next_op == lose && found == running ->
     word.arrived = word.arrived - seen;
     arrivals = arrivals - has_arrived[who];
     has_arrived[who] = false;
     holders--;
     assert(!is_vacant[who]);
     is_vacant[who] = true
  :: next_op == lose && found == vacancy -> assert(is_vacant[who]); is_vacant[who] = false; word.is_broken = true
  :: next_op == hold_member -> assert(is_vacant[counter]); is_vacant[counter] = false; holders++; refills++
  fi
}

/* Tasks::commit. Its plan declines unless the cell of `target` has that `use`. */
inline commit(next_op, who, target, use) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { cell[target] != use || w.is_broken -> forget(w) }; break
     :: d_step { cell[target] == use && !w.is_broken -> found = use }
     fi;
     if
     :: next_op == lose -> d_step { seen = links[who] > w.phase }
     :: next_op == hold_member ->
        d_step { phase = word.phase };
        seen = retaken;
        d_step { advance(retaken_before_stamp, phase + 1, retaken_before = seen); phase = 0 }
     :: else
     fi;
     if
     :: d_step { w.version == word.version -> swap(next_op, who); copy(w, word); seen = 0; found = 0 };
        settle();
        atomic { forget(w) };
        break
     :: d_step { w.version != word.version -> forget(w); seen = 0; found = 0 }
     fi
  od;
  skip
}

/* Member::begin_phase, with Barrier::replacements_before */
inline count_replacements() {
  seen = retaken;
  d_step { assert((retaken_before_stamp > phase -> retaken_before : seen) == refills_before[phase]); seen = 0 }
}

active [MEMBERS] proctype member() provided (running_freely) {
  LOCALS;
  if
  :: me == 2 ->
     cell[1] == vacancy;
     commit(hold_member, 2, 1, vacancy);
     d_step { cell[2] == running -> phase = links[2]; assert(phase == word.phase) };
     count_replacements()
  :: else
  fi;
  do
  :: FAILS && me == 1 -> break
  :: phase < PHASES ->
     commit(arrive, me, me, running);
     if
     :: d_step { word.phase > phase -> phase++ }; count_replacements()
     :: FAILS && me == 1 -> break
     fi
  od;
  commit(lose, 1, 1, running)
}

active proctype recoverer() provided (running_freely) {
  LOCALS;
  do
  :: dead[1] && cell[1] == running -> commit(lose, 1, 1, running)
  :: dead[2] && cell[2] == running -> commit(lose, 2, 2, running)
  :: FAILS && cell[1] == vacancy -> commit(lose, 1, 1, vacancy); break
  od
}

active proctype fate() {
  byte victim;
  strike(MEMBERS + 1)
}
