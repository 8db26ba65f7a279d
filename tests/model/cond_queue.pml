/*
 * shm/kinds/cond_queue.cpp and cond_wait.cpp. Waiters join and may time out; callers signal or broadcast.
 * The ghost `line` is the plain queue that the linked one must equal.
 *
 * Checked: a signal goes to the longest waiter; nobody wakes without one; there are never more wake-ups than
 * signals; a dead waiter's signal is dropped only if nobody who waited for it is left; and without a fault,
 * no waiter needs a tick.
 */

#include "common.pml"

#ifndef WAITERS
#define WAITERS 2
#endif
#ifndef WAITS
#define WAITS 1 /* By each waiter, in the same slot. */
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 1 /* One bit for each waiter that may time out. */
#endif
#ifndef PLACED
#define PLACED 0 /* How many join and fall asleep, one by one, before anything else happens. */
#endif
#ifndef CALLS
#define CALLS 1
#endif
#ifndef BROADCASTS
#define BROADCASTS 0 /* Whether a call may be one. */
#endif
#ifndef RECOVERERS
#define RECOVERERS 0 /* One more comes when all else is at rest. */
#endif
#define MORTALS (WAITERS + 1 + RECOVERERS)

/* Slot n is the waiter with process number n - 1, and 0 is none. */
#define SLOTS (WAITERS + 1)
#define my_slot (me + 1)

mtype = { nothing, join, signal, withdraw, pass_on, broadcast, idle, queued, signalled };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot;
  byte first;
  byte last_;
  byte other
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; to.other = from.other
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.other = 0

Word word;
mtype cell_use[SLOTS] = idle;
byte cell_stamp[SLOTS];
byte links_before[SLOTS], links_after[SLOTS], links_stamp[SLOTS];
byte released_stamp;
byte signals_value, signals_stamp;

#define is_in_line(slot) (cell_use[slot] == queued && cell_stamp[slot] > released_stamp)
#define may_inherit(ticket, signalled_at) (signalled_at >= signals_value && ticket < signals_stamp)

/* Ghosts. */
byte line[SLOTS];     /* The ticket of each who is in line, else 0. */
bool called[SLOTS];   /* By a signal or a broadcast. */
byte sent_at[SLOTS];  /* When the signal that it has was sent. */
byte ticket_of[SLOTS];
byte placed;
byte unspent;         /* Signals that were sent, and neither consumed nor dropped. */
hidden byte i, oldest, newest, heir;

#define LOCALS Word w; byte after, stamp, run_start, k; bool committed

#define set_use(slot, to) d_step { advance(cell_stamp[slot], w.version, cell_use[slot] = to) }

inline link(before, behind) {
  d_step { advance(links_stamp[before], w.version, links_after[before] = behind) };
  d_step { advance(links_stamp[behind], w.version, links_before[behind] = before) }
}

inline settle() {
  if
  :: w.op == nothing
  :: d_step { w.op == broadcast -> advance(released_stamp, w.version, skip) }
  :: atomic { else -> after = (w.op == withdraw -> links_after[w.slot] : 0) };
     if
     :: d_step { cell_stamp[w.slot] >= w.version -> after = 0 }
     :: atomic { cell_stamp[w.slot] < w.version && w.op == join };
        if
        :: w.other != 0 -> link(w.other, w.slot)
        :: else
        fi;
        set_use(w.slot, queued)
     :: d_step { cell_stamp[w.slot] < w.version && w.op == signal -> stamp = cell_stamp[w.slot] };
        /* note_signal */
        d_step { run_start = (stamp < signals_stamp -> signals_value : w.version); stamp = 0 };
        d_step { advance(signals_stamp, w.version, signals_value = run_start); run_start = 0 };
        set_use(w.slot, signalled)
     :: cell_stamp[w.slot] < w.version && w.op == withdraw;
        if
        :: w.other != 0 -> link(w.other, after)
        :: else
        fi;
        d_step { advance(cell_stamp[w.slot], w.version, cell_use[w.slot] = idle); after = 0 }
     :: cell_stamp[w.slot] < w.version && w.op == pass_on;
        if
        :: w.other != 0 -> set_use(w.other, signalled)
        :: else
        fi;
        set_use(w.slot, idle)
     fi
  fi
}

inline without(leaver) {
  line[leaver] = 0;
  if
  :: word.first == word.last_ -> word.first = 0; word.last_ = 0
  :: else ->
     if
     :: leaver == word.first -> word.first = links_after[leaver]
     :: leaver == word.last_ -> word.last_ = links_before[leaver]
     :: else -> word.other = links_before[leaver]
     fi
  fi
}

inline check_ends() {
  oldest = 0;
  newest = 0;
  for (i : 1 .. WAITERS) {
    if :: line[i] != 0 && (oldest == 0 || line[i] < line[oldest]) -> oldest = i :: else fi;
    if :: line[i] > line[newest] -> newest = i :: else fi
  };
  assert(word.first == oldest && word.last_ == newest)
}

inline plan(next_op, target) {
  word.version++;
  word.op = next_op;
  word.slot = target;
  word.other = 0;
  if
  :: word.op == join ->
     word.other = word.last_;
     word.first = (word.first != 0 -> word.first : word.slot);
     word.last_ = word.slot;
     line[word.slot] = word.version
  :: word.op == signal ->
     /* If an earlier signal that this waiter could have had is passed on, it is as young as this one. */
     for (i : 1 .. WAITERS) { sent_at[i] = (line[word.slot] < sent_at[i] -> word.version : sent_at[i]) };
     without(word.slot);
     called[word.slot] = true;
     sent_at[word.slot] = word.version;
     unspent++
  :: word.op == withdraw -> assert(line[word.slot] != 0); without(word.slot)
  :: word.op == pass_on ->
     heir = word.first;
     assert(sent_at[word.slot] != 0);
     if
     :: heir != 0 && may_inherit(cell_stamp[heir], cell_stamp[word.slot]) ->
        without(heir);
        word.other = heir;
        called[heir] = true;
        sent_at[heir] = sent_at[word.slot]
     :: else ->
        assert(heir == 0 || line[heir] > sent_at[word.slot]); /* Nobody in line is owed it. */
        unspent--
     fi;
     sent_at[word.slot] = 0
  :: word.op == broadcast ->
     for (i : 1 .. WAITERS) { called[i] = called[i] || line[i] != 0; line[i] = 0 };
     word.first = 0;
     word.last_ = 0
  fi;
  check_ends()
}

/* CondQueue::commit. What the plan reads is either current or makes the swap fail, so the two are one step. */
inline commit(next_op, target, still_right) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { !(still_right) -> forget(w); committed = false }; break
     :: d_step { w.version == word.version && (still_right) -> plan(next_op, target); copy(w, word); committed = true };
        settle();
        break
     :: d_step { w.version != word.version && (still_right) -> forget(w) }
     fi
  od
}

inline call(callee) {
  atomic { k = callee; forget(w); committed = false };
  if
  :: k != 0 -> ring(k - 1)
  :: else
  fi
}

active [WAITERS] proctype waiter() provided (running_freely) {
  LOCALS;
  byte waits;
  placed == me || placed == PLACED;
  do
  :: waits == WAITS -> break
  :: else ->
     commit(join, my_slot, true);
     atomic { ticket_of[my_slot] = w.version; forget(w); committed = false };
     /* nap, with CondWait::poll */
     do
     :: !is_in_line(my_slot) -> goto woken
     :: asleep[me] = true;
        atomic { copy(w, word) };
        settle();
        if
        :: d_step { !is_in_line(my_slot) -> forget(w) }; goto woken
        :: d_step { is_in_line(my_slot) -> forget(w); placed = (placed < PLACED -> placed + 1 : placed) }
        fi;
        if
        :: d_step { bell[me] -> bell[me] = false; asleep[me] = false }
        :: d_step { placed == PLACED && (TIMEOUTS >> me) & 1 -> asleep[me] = false }; break
        fi
     od;
     skip;
     commit(withdraw, my_slot, is_in_line(my_slot));
     if
     :: atomic { committed -> assert(!called[my_slot]); forget(w); committed = false; goto leave }
     :: else
     fi;
woken:
     /* It has retaken its lock, and the wait's destructor sets the slot idle. */
     atomic {
       assert(called[my_slot]);
       if :: sent_at[my_slot] != 0 -> assert(unspent > 0); unspent-- :: else fi;
       cell_use[my_slot] = idle
     };
leave:
     atomic {
       called[my_slot] = false; sent_at[my_slot] = 0; ticket_of[my_slot] = 0; asleep[me] = false; waits++
     }
  od
}

active proctype caller() provided (running_freely) {
  LOCALS;
  byte calls;
  placed == PLACED;
  do
  :: calls == CALLS -> break
  :: atomic { calls < CALLS && word.first != 0 -> calls++ };
     commit(signal, word.first, word.first != 0);
     call(w.slot)
#if BROADCASTS
  :: atomic { calls < CALLS && word.first != 0 -> calls++ };
     commit(broadcast, 0, true);
     /* ring_all */
     for (k : 1 .. WAITERS) {
       if
       :: asleep[k - 1] && ticket_of[k] < w.version -> ring(k - 1)
       :: else
       fi
     };
     atomic { forget(w); committed = false; k = 0 }
#endif
  od
}

/* CondQueue::recover_held and recover_slot. */
inline recover() {
  atomic { copy(w, word) };
  settle();
  atomic { forget(w) };
  for (suspect : 1 .. WAITERS) {
    next = suspect;
    do
    :: next != 0 && cell_use[next] != idle && dead[next - 1] ->
       commit(withdraw, next, is_in_line(next));
       if
       :: committed -> atomic { forget(w); committed = false; next = 0 }
       :: else ->
          commit(pass_on, next, cell_use[next] == signalled);
          next = w.other;
          call(w.other)
       fi
    :: else -> break
    od
  }
}

active [RECOVERERS] proctype recoverer() provided (running_freely) {
  LOCALS;
  byte suspect, next;
  faults > 0;
  recover()
}

active proctype fate() {
  byte victim;
  placed == PLACED;
  strike(MORTALS)
}

/* Whenever all is at rest, there is a tick with its recovery. It must have been needless without a fault. */
active proctype tick() {
  LOCALS;
  byte suspect, next;
  timeout;
  if
  :: faults > 0 ->
     recover();
     atomic { for (i : 0 .. WAITERS - 1) { bell[i] = true }; skip };
     timeout
  :: else
  fi;
  atomic {
    for (i : 1 .. WAITERS) { assert(halted[i - 1] || !called[i]) }
  }
}
