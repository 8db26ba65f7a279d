/*
 * shm/kinds/group.cpp, with tasks.cpp and settle.cpp. Workers begin and end tasks in their counters, an adder
 * adds and takes away a plain unit, a clearer clears, and waiters wait. Each failure of a task is also noted in
 * ghost variables, which the code does not have and the assertions judge by. The grace may run out at any step.
 *
 * Checked: the cells add up to the count; each loss is counted once; `done` is said only of a zero within the
 * wait that no failure precedes, and always of one that a blocked waiter slept through; a waiter gives up only
 * if no task has run since the grace began; nobody sleeps on after either; and without a fault, no waiter needs
 * a tick.
 */

#include "common.pml"

#ifndef WORKERS
#define WORKERS 1
#endif
#ifndef ROUNDS
#define ROUNDS 2 /* Tasks of each worker, one after the other. */
#endif
#ifndef NESTED
#define NESTED 0 /* Whether it holds them at the same time instead. */
#endif
#ifndef FAILS
#define FAILS 0 /* Whether a task may fail. */
#endif
#ifndef WAITERS
#define WAITERS 1
#endif
#ifndef WAITS
#define WAITS 1 /* By each waiter, one after the other. */
#endif
#ifndef ADDERS
#define ADDERS 0
#endif
#ifndef CLEARERS
#define CLEARERS 0
#endif
#ifndef RECOVERERS
#define RECOVERERS 1 /* The daemon, and waiters at their ticks. One more comes when all else is at rest. */
#endif
#define MORTALS (WORKERS + WAITERS + ADDERS + CLEARERS + RECOVERERS)
#define FIRST_WAITER WORKERS

/* `fail` stands for Op::fail_unrecorded; the other forms differ only in where the record's text is kept. */
mtype = { nothing, hold_one, hold_none, hold_more, hold_fewer, fail, lose, clear };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot;
  byte unclaimed;
  byte running;
  bool waited
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; \
  to.unclaimed = from.unclaimed; to.running = from.running; to.waited = from.waited
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.unclaimed = 0; w.running = 0; w.waited = false
#define total(w) (w.unclaimed + w.running)
#define same_value(a, b) (a.slot == b.slot && a.unclaimed == b.unclaimed && a.running == b.running && \
  a.waited == b.waited)
#define same(a, b) (a.version == b.version && same_value(a, b))
#define is_failure(op) (op == fail || op == lose)
#define ends_task(op) (is_failure(op) || op == hold_none || op == hold_fewer)

Word word;
byte cell_count[WORKERS], cell_stamp[WORKERS];
byte failures_tasks, failures_stamp;
byte cleared_stamp;
byte released_value, released_stamp;
byte good_zero_value, good_zero_stamp;
byte idled_stamp;
byte quiet_stamp;
byte ticket_version[PROCESSES];

/* Ghosts. */
byte held[WORKERS];
byte tasks_failed;
bool on_record;                /* A failure was committed since the last clear. */
bool waiting[PROCESSES];       /* From the call to its return. */
bool blocked[PROCESSES];       /* It has been told `pending`. */
bool may_succeed[PROCESSES];   /* The count was zero during the wait, with no failure before that. */
bool saw_failure[PROCESSES];   /* A failure was on record during the wait, */
bool may_fail[PROCESSES];      /* and then or later the count was zero. */
bool must_succeed[PROCESSES];  /* While it was blocked, the count was zero with no failure before that. */
bool must_fail[PROCESSES];     /* A failure was on record while it was blocked. */
bool must_return[PROCESSES];   /* While it was blocked, the count was zero. */
bool quiet_holds;              /* No task has run since the time in `quiet`, */
bool time_holds[PROCESSES];    /* or since the time that this waiter has read. */
hidden byte i, sum;

inline observe() {
  for (i : FIRST_WAITER .. FIRST_WAITER + WAITERS - 1) {
    if
    :: waiting[i] ->
       saw_failure[i] = saw_failure[i] || on_record;
       may_fail[i] = may_fail[i] || (saw_failure[i] && total(word) == 0);
       must_succeed[i] = must_succeed[i] || (blocked[i] && total(word) == 0 && !saw_failure[i]);
       must_fail[i] = must_fail[i] || (blocked[i] && on_record);
       may_succeed[i] = may_succeed[i] || (total(word) == 0 && !must_fail[i] && !on_record);
       must_return[i] = must_return[i] || (blocked[i] && total(word) == 0);
       time_holds[i] = time_holds[i] && word.running == 0
    :: else
    fi
  };
  quiet_holds = quiet_holds && word.running == 0
}

#define LOCALS Word w; byte found, tasks, k

inline settle_failure() {
  if
  :: cell_stamp[w.slot] >= w.version
  :: d_step { cell_stamp[w.slot] < w.version -> tasks = (w.op == lose -> cell_count[w.slot] : 1) };
     /* Reading `released` early would only copy an older zero, which the first settler has copied or refused. */
     d_step {
       if
       :: released_value <= cleared_stamp ->
          advance(good_zero_stamp, released_stamp, good_zero_value = released_value)
       :: else
       fi
     };
     d_step { advance(failures_stamp, w.version, failures_tasks = failures_tasks + tasks) };
     d_step { advance(cell_stamp[w.slot], w.version, cell_count[w.slot] = cell_count[w.slot] - tasks); tasks = 0 }
  fi
}

#define with_tasks(count) d_step { advance(cell_stamp[w.slot], w.version, cell_count[w.slot] = count) }

inline settle() {
  if
  :: w.op == nothing
  :: atomic { w.op == hold_one -> with_tasks(1) }
  :: atomic { w.op == hold_none -> with_tasks(0) }
  :: atomic { w.op == hold_more -> with_tasks(cell_count[w.slot] + 1) }
  :: atomic { w.op == hold_fewer -> with_tasks(cell_count[w.slot] - 1) }
  :: is_failure(w.op) -> settle_failure()
  :: d_step { w.op == clear -> found = failures_stamp };
     d_step { if :: found < w.version && cleared_stamp < found -> cleared_stamp = found :: else fi; found = 0 }
  fi;
  if
  :: d_step { w.waited && w.running == 0 -> found = failures_stamp };
     d_step {
       if
       :: found > w.version /* We are late. */
       :: else ->
          if
          :: w.unclaimed == 0 -> advance(released_stamp, w.version, released_value = found)
          :: w.unclaimed != 0 && found != 0 && ends_task(w.op) -> advance(idled_stamp, w.version, skip)
          :: else
          fi
       fi;
       found = 0
     }
  :: else
  fi
}

inline ring_all() {
  k = FIRST_WAITER;
  do
  :: k == FIRST_WAITER + WAITERS -> k = 0; break
  :: else ->
     if
     :: asleep[k] && ticket_version[k] < w.version -> ring(k)
     :: else
     fi;
     k++
  od
}

/*
 * Tasks::commit. The plan reads the named cell, which is either current or makes the swap fail, so plan and
 * swap are one step here. `add` and `change` go to the two counts.
 */
inline commit(next_op, next_slot, add, change, still_right) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { same(w, word) && !(still_right) -> forget(w) }; break
     :: d_step {
          same(w, word) && (still_right);
          sum = 0;
          for (i : 0 .. WORKERS - 1) { sum = sum + cell_count[i]; assert(cell_count[i] == held[i]) };
          assert(sum == word.running && failures_tasks == tasks_failed);
          word.waited = word.waited && total(word) > 0;
          word.op = next_op;
          word.slot = next_slot;
          word.unclaimed = word.unclaimed + add;
          word.running = word.running + (change);
          word.version++;
          held[word.slot] = held[word.slot] + word.running - w.running;
          if
          :: is_failure(word.op) -> tasks_failed = tasks_failed + w.running - word.running; on_record = true
          :: word.op == clear -> on_record = false
          :: else
          fi;
          observe();
          copy(w, word)
        };
        if
        :: is_failure(w.op) || w.op == clear -> settle()
        :: else
        fi;
        if
        :: w.waited && (total(w) == 0 || is_failure(w.op) ||
                        (w.running == 0 && ends_task(w.op) && failures_stamp != 0)) -> ring_all()
        :: else
        fi;
        atomic { forget(w) };
        break
     :: d_step { !same(w, word) -> forget(w) }
     fi
  od
}

/* The swap succeeds only on the word that was loaded, so load and swap are one step. It settles nothing. */
#define try_toggle(from, to, change) d_step { \
    word.op == from && word.slot == me && \
    !(word.waited && word.running == (from == hold_one) && (word.unclaimed == 0 || failures_stamp != 0)); \
    word.op = to; word.running = word.running + (change); word.version++; \
    held[me] = held[me] + (change); observe() }

#define try_add(delta) d_step { \
    !(word.waited && (total(word) == 0 || total(word) + (delta) == 0)); \
    word.unclaimed = word.unclaimed + (delta); observe() }

/* A fast path that finds the word changed falls back on the slow one, which is therefore always an option. */
active [WORKERS] proctype worker() provided (running_freely) {
  LOCALS;
  byte begun;
  do
  :: begun < ROUNDS && (NESTED || held[me] == 0) ->
     if
     :: try_toggle(hold_none, hold_one, 1)
     :: commit((cell_count[me] > 0 -> hold_more : hold_one), me, 0, 1, true)
     fi;
     begun++
  :: held[me] > 0 ->
     if
     :: try_toggle(hold_one, hold_none, -1)
     :: commit((cell_count[me] == 1 -> hold_none : hold_fewer), me, 0, -1, true)
#if FAILS
     :: commit(fail, me, 0, -1, true)
#endif
     fi
  :: begun == ROUNDS && held[me] == 0 -> break
  od
}

inline snapshot() {
  do
  :: atomic { copy(w, word) };
     if
     :: is_failure(w.op) || w.op == clear -> settle()
     :: else
     fi;
     if
     :: d_step { failures_stamp <= w.version -> last_failure = failures_stamp }; break
     :: d_step { failures_stamp > w.version -> forget(w) }
     fi
  od
}

#define is_ours(failure) (failure > ticket_cleared)

/* Leaves `time_holds` as the truth about the time from which the grace is counted. */
inline end_of_grace() {
  settle();
  d_step { since = idled_stamp + 1 };
  d_step { since = (released_stamp >= since -> released_stamp + 1 : since) };
  if
  :: d_step { since > w.version + 1 -> since = 0 }
  :: d_step { since <= w.version + 1 -> time_holds[me] = word.running == 0 };
     d_step { advance(quiet_stamp, since, quiet_holds = time_holds[me]); since = 0; time_holds[me] = false };
     time_holds[me] = quiet_holds
  fi
}

/* GroupWait::poll. Leaves the process if the wait is over. */
inline poll() {
  do
  :: snapshot();
     if
     :: atomic { released_stamp > ticket_version[me] && !is_ours(released_value) -> goto done }
     :: released_stamp > ticket_version[me] && is_ours(released_value) ->
        if
        :: atomic { good_zero_stamp > ticket_version[me] && !is_ours(good_zero_value) -> goto done }
        :: else -> goto failed_at_zero
        fi
     :: else
     fi;
     if
     :: atomic { total(w) == 0 && is_ours(last_failure) -> goto failed_at_zero }
     :: atomic { total(w) == 0 && !is_ours(last_failure) -> goto done }
     :: d_step { /* replace_value: only the value half is compared. */
          total(w) != 0 && !w.waited;
          word.waited = word.waited || same_value(w, word); forget(w); last_failure = 0
        }
     :: atomic {
          total(w) != 0 && w.waited && (!is_ours(last_failure) || w.running > 0);
          forget(w); last_failure = 0; blocked[me] = true; observe(); break
        }
     :: d_step { total(w) != 0 && w.waited && is_ours(last_failure) && w.running == 0 -> last_failure = 0 };
        end_of_grace();
        if
        :: atomic {
             word.version == w.version;
             assert(saw_failure[me] && time_holds[me] && !must_succeed[me]);
             goto leave
           }
        :: d_step { word.version != w.version -> forget(w); time_holds[me] = false }
        fi
     fi
  od
}

active [WAITERS] proctype waiter() provided (running_freely) {
  LOCALS;
  byte last_failure, ticket_cleared, since, waits;
begin:
  atomic { waiting[me] = true; waits++; observe() };
  /* GroupWait::begin */
  snapshot();
  atomic { ticket_cleared = cleared_stamp; last_failure = 0; forget(w) };
  ticket_version[me] = word.version;
  poll();
  /* nap */
  do
  :: asleep[me] = true;
     poll();
     atomic { bell[me] -> bell[me] = false };
     asleep[me] = false
  od;
done:
  atomic { assert(may_succeed[me]); goto leave };
failed_at_zero:
  assert(may_fail[me] && (!must_succeed[me] || CLEARERS));
leave:
  atomic {
    asleep[me] = false; bell[me] = false; waiting[me] = false; blocked[me] = false; ticket_version[me] = 0;
    may_succeed[me] = false; may_fail[me] = false; must_succeed[me] = false; must_fail[me] = false;
    must_return[me] = false; saw_failure[me] = false; time_holds[me] = false;
    last_failure = 0; ticket_cleared = 0; forget(w);
    if
    :: waits < WAITS -> goto begin
    :: else
    fi
  }
}

active [ADDERS] proctype adder() provided (running_freely) {
  LOCALS;
  if
  :: try_add(1)
  :: commit(nothing, 0, 1, 0, true)
  fi;
  if
  :: try_add(-1)
  :: commit(nothing, 0, -1, 0, true)
  :: skip /* The unit stays unclaimed. */
  fi
}

active [CLEARERS] proctype clearer() provided (running_freely) {
  LOCALS;
  commit(clear, 0, 0, 0, true)
}

/* Tasks::recover_held */
inline recover() {
  atomic { copy(w, word) };
  settle();
  atomic { forget(w) };
  do
  :: suspect == WORKERS -> suspect = 0; break
  :: else ->
     if
     :: cell_count[suspect] > 0 && dead[suspect] ->
        commit(lose, suspect, 0, -cell_count[suspect], cell_count[suspect] > 0)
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
     atomic { for (i : FIRST_WAITER .. FIRST_WAITER + WAITERS - 1) { bell[i] = waiting[i] }; skip };
     timeout
  :: else
  fi;
  atomic {
    for (i : 0 .. WORKERS - 1) { assert(!dead[i] || held[i] == 0) };
    for (i : FIRST_WAITER .. FIRST_WAITER + WAITERS - 1) {
      assert(halted[i] || !(must_return[i] || (must_fail[i] && word.running == 0)))
    }
  }
}
