/*
 * shm/kinds/queue: both locks with their journals, sweeps, recovery and waking. Every item has a charge of 1,
 * and a cell of its own stands for its place in the heap.
 *
 * Checked: a taken item is whole, is held by one process at most, and comes in order; none ends twice; the
 * capacity holds; and in the end all that was put has ended and all room is back, unless a stopped process
 * holds a lock or an item. Without a fault, no sleeper needs a tick.
 */

#include "common.pml"

#ifndef PRODUCERS
#define PRODUCERS 1
#endif
#ifndef CONSUMERS
#define CONSUMERS 1
#endif
#ifndef ITEMS
#define ITEMS 2 /* Of each producer. The last producer to finish closes the queue. */
#endif
#ifndef CAPACITY
#define CAPACITY 1
#endif
#ifndef ATTEMPTS
#define ATTEMPTS 2
#endif
#ifndef RETRIES
#define RETRIES 0
#endif
#define MORTALS (PRODUCERS + CONSUMERS)
#define MOST (PRODUCERS * ITEMS)

#define PUT 0
#define TAKE 1

/* The words that transactions write. */
#define CHARGED 0
#define PUT_COUNT 1
#define TAKEN 2
#define REFUNDED 3
#define ENDED 4
#define STAGE(slot) (5 + (slot))
#define SLOTS (CONSUMERS + 1)
byte word[STAGE(SLOTS)];

/* A stage, plus DEATH for each death. */
#define EMPTY 0
#define HELD 1
#define DONE 2
#define RETRIED 3
#define RETURNED 4
#define DEATH 8
#define stage(slot) (word[STAGE(slot)] % DEATH)
#define needs_sweep(slot) (owner[slot] == NOBODY && stage(slot) != RETURNED)

#define NOBODY 255
byte owner[SLOTS]; /* A seat, which is a process number plus 1; or NOBODY; or 0 if the slot is free. */
byte item[SLOTS];

byte holder[2];
byte address[6], value[6], next[2], size[2]; /* The journals: three entries each. */
bool wants_sweep[2], wants_ring[2];
bool closing, closed;
byte cell[MOST + 1]; /* By id: how much of the item is written. */

/* Ghosts. */
byte ends[MOST + 1];
byte working[MOST + 1]; /* Who has been given it. */
byte puts_returned, producers_done;
bool finished[PROCESSES];
hidden byte i;

#define LOCALS byte k, s; bool got, whom[2]
#define has_returned (stage(0) == RETURNED || stage(1) == RETURNED || stage(SLOTS - 1) == RETURNED)
#define has_items (word[TAKEN] < word[PUT_COUNT] || has_returned)
#define is_finished (closed && word[ENDED] == word[PUT_COUNT])
#define has_room (word[CHARGED] < CAPACITY + word[REFUNDED])

/* Nobody reads an entry before the commit, so they are written in its step. */
#define entry(side, n, at, to) address[3 * side + n] = at; value[3 * side + n] = to

/* Transaction::commit, and Store::replay. */
inline apply(side) {
  do
  :: atomic { next[side] < size[side] -> word[address[3 * side + next[side]]] = value[3 * side + next[side]] };
     d_step {
       entry(side, next[side], 0, 0);
       next[side]++;
       if :: next[side] == size[side] -> next[side] = 0; size[side] = 0 :: else fi
     }
  :: size[side] == 0 -> break
  od;
  skip /* A `break` may not lead into a d_step. */
}

inline try_lock(side) {
  d_step { got = holder[side] == 0; if :: got -> holder[side] = me + 1 :: else fi };
  if :: got && size[side] != 0 -> apply(side) :: else fi
}

inline retire(slot) {
  d_step {
    ends[item[slot]]++;
    assert(ends[item[slot]] == 1);
    entry(TAKE, 0, STAGE(slot), EMPTY);
    entry(TAKE, 1, REFUNDED, word[REFUNDED] + 1);
    entry(TAKE, 2, ENDED, word[ENDED] + 1);
    size[TAKE] = 3
  };
  apply(TAKE)
}

/* The list of returned slots is left out: a taker looks for the lowest id. */
inline carry_out(slot) {
  if
  :: stage(slot) == DONE || (stage(slot) == HELD && word[STAGE(slot)] / DEATH + 1 >= ATTEMPTS) -> retire(slot)
  :: d_step {
       stage(slot) == RETRIED || (stage(slot) == HELD && word[STAGE(slot)] / DEATH + 1 < ATTEMPTS) ->
       entry(TAKE, 0, STAGE(slot), word[STAGE(slot)] - stage(slot) + RETURNED + (stage(slot) == HELD -> DEATH : 0));
       size[TAKE] = 1
     };
     apply(TAKE)
  :: stage(slot) == EMPTY
  fi;
  d_step { if :: stage(slot) == EMPTY -> owner[slot] = 0; item[slot] = 0 :: else fi }
}

/* Rings all putters, and one taker unless the queue is finished. The look for sleepers is one step. */
inline wake() {
  if
  :: d_step { whom[TAKE] && wants_ring[TAKE] && (has_items || is_finished) -> wants_ring[TAKE] = false; got = is_finished };
     d_step {
       for (i : PRODUCERS .. MORTALS - 1) {
         if :: asleep[i] && whom[TAKE] -> asleep[i] = false; bell[i] = true; whom[TAKE] = got :: else fi
       };
       got = false
     }
  :: else
  fi;
  if
  :: d_step { whom[PUT] && wants_ring[PUT] -> wants_ring[PUT] = false };
     d_step { for (i : 0 .. PRODUCERS - 1) { bell[i] = bell[i] || asleep[i]; asleep[i] = false }; whom[PUT] = false; whom[TAKE] = false }
  :: d_step { !(whom[PUT] && wants_ring[PUT]) -> whom[PUT] = false; whom[TAKE] = false }
  fi
}

inline attend() {
  s = TAKE;
  do
  :: wants_sweep[s] ->
     try_lock(s);
     if
     :: got ->
        d_step { wants_sweep[s] = false; got = false; whom[PUT] = true; whom[TAKE] = true };
        if
        :: s == PUT -> closed = closing
        :: else ->
           do
           :: k < SLOTS && needs_sweep(k) -> carry_out(k); k++
           :: d_step { k < SLOTS && !needs_sweep(k) -> k++ }
           :: d_step { k == SLOTS -> k = 0 }; break
           od
        fi;
        holder[s] = 0
     :: atomic { !got && s == TAKE -> s = PUT }
     :: !got && s == PUT -> break
     fi
  :: atomic { !wants_sweep[s] && s == TAKE -> s = PUT }
  :: !wants_sweep[s] && s == PUT -> break
  od;
  wake()
}

/* A locked-out wait polls until it gets the lock. */
inline lock(side) {
  d_step { holder[side] == 0 -> holder[side] = me + 1 };
  apply(side)
}

inline sleep_unless(side, over) {
  asleep[me] = true;
  wants_ring[side] = true;
  if
  :: over
  :: else -> bell[me]
  fi;
  d_step { asleep[me] = false; bell[me] = false }
}

active [PRODUCERS] proctype producer() provided (running_freely) {
  LOCALS;
  byte left = ITEMS;
  do
  :: left > 0 && !has_room && !closing -> sleep_unless(PUT, has_room || closing)
  :: left > 0 && (has_room || closing) ->
     lock(PUT);
     if
     :: closing -> left = 0
     :: !closing && has_room ->
        cell[word[PUT_COUNT] + 1] = 1;
        d_step {
          cell[word[PUT_COUNT] + 1] = 2;
          entry(PUT, 0, CHARGED, word[CHARGED] + 1);
          entry(PUT, 1, PUT_COUNT, word[PUT_COUNT] + 1);
          size[PUT] = 2
        };
        apply(PUT);
        d_step { assert(!closed && word[PUT_COUNT] - word[REFUNDED] <= CAPACITY); puts_returned++; left--; whom[TAKE] = true }
     :: !closing && !has_room
     fi;
     holder[PUT] = 0;
     attend()
  :: left == 0 -> break
  od;
  if
  :: d_step { producers_done + 1 == PRODUCERS -> closing = true }; wants_sweep[PUT] = true; attend()
  :: d_step { producers_done + 1 < PRODUCERS -> producers_done++ }
  fi;
  finished[me] = true
}

/* try_take under its lock. Leaves the item's slot in `slot`, or NOBODY. */
inline take() {
  if
  :: d_step {
       has_returned ->
       for (i : 0 .. SLOTS - 1) { if :: stage(i) == RETURNED && (slot == NOBODY || item[i] < item[slot]) -> slot = i :: else fi };
       owner[slot] = me + 1
     };
     d_step { entry(TAKE, 0, STAGE(slot), word[STAGE(slot)] - RETURNED + HELD); size[TAKE] = 1 }
  :: d_step {
       !has_returned && word[TAKEN] < word[PUT_COUNT] ->
       for (i : 0 .. SLOTS - 1) { if :: owner[i] == 0 && slot == NOBODY -> slot = i :: else fi };
       owner[slot] = me + 1;
       item[slot] = word[TAKEN] + 1
     };
     d_step { entry(TAKE, 0, TAKEN, item[slot]); entry(TAKE, 1, STAGE(slot), HELD); size[TAKE] = 2 }
  :: !has_items
  fi;
  apply(TAKE)
}

#define is_whole_and_mine (cell[item[slot]] == 2 && ends[item[slot]] == 0 && (working[item[slot]] == 0 || dead[working[item[slot]] - 1]))

active [CONSUMERS] proctype consumer() provided (running_freely) {
  LOCALS;
  byte slot = NOBODY, retries;
  bool slept;
  do
  :: atomic { !has_items && !is_finished -> slept = true }; sleep_unless(TAKE, has_items || is_finished)
  :: has_items || is_finished ->
     if
     :: has_items -> lock(TAKE); take(); holder[TAKE] = 0; attend()
     :: else
     fi;
     if
     :: atomic { slept && (slot != NOBODY || is_finished) -> slept = false; whom[TAKE] = true; wants_ring[TAKE] = true }; wake() /* ~TakeWait */
     :: else
     fi;
     if
     :: slot == NOBODY && is_finished -> break
     :: slot == NOBODY && !is_finished
     :: d_step { slot != NOBODY -> assert(is_whole_and_mine); working[item[slot]] = me + 1 };
        if
        :: try_lock(TAKE)
        :: atomic { retries < RETRIES -> retries++; whom[PUT] = true }
        fi;
        if
        :: atomic { got -> got = false };
           retire(slot);
           d_step { holder[TAKE] = 0; owner[slot] = 0; item[slot] = 0; slot = NOBODY; whom[PUT] = true; whom[TAKE] = word[ENDED] == word[PUT_COUNT] }
        :: else -> /* end_slowly */
           d_step { working[item[slot]] = 0; word[STAGE(slot)] = word[STAGE(slot)] - HELD + (whom[PUT] -> RETRIED : DONE); whom[PUT] = false };
           d_step { owner[slot] = NOBODY; slot = NOBODY };
           wants_sweep[TAKE] = true
        fi;
        attend()
     fi
  od;
  finished[me] = true
}

active proctype fate() {
  byte victim;
  strike(MORTALS)
}

#define is_stopped(seat) (seat != 0 && seat != NOBODY && halted[seat - 1] && !dead[seat - 1])

/*
 * Whenever all is at rest there is a tick, with Queue::recover_held. It also stands for the rest of the world,
 * which closes the queue after a lost producer, and ends the items of lost consumers.
 */
active proctype tick() {
  LOCALS;
  byte slot = NOBODY, ticks;
  do
  :: timeout ->
     atomic {
       got = is_stopped(holder[PUT]) || is_stopped(holder[TAKE]);
       for (i : 0 .. SLOTS - 1) { got = got || is_stopped(owner[i]) };
       if :: got -> break :: else fi;
       got = is_finished && holder[PUT] == 0 && holder[TAKE] == 0;
       for (i : 0 .. MORTALS - 1) { got = got && (finished[i] || halted[i]) };
       if
       :: got ->
          assert(word[PUT_COUNT] >= puts_returned && word[CHARGED] == word[REFUNDED]);
          for (i : 1 .. word[PUT_COUNT]) { assert(ends[i] == 1) };
          break
       :: else
       fi;
       assert(ticks < faults * (MOST + 3));
       ticks++;
       got = true;
       for (i : 0 .. PRODUCERS - 1) { got = got && (finished[i] || halted[i]) };
       closing = closing || got;
       got = false
     };
     for (k : 0 .. SLOTS - 1) {
       d_step { if :: owner[k] != 0 && owner[k] != NOBODY && dead[owner[k] - 1] -> owner[k] = NOBODY :: else fi }
     };
     atomic { k = 0; wants_sweep[PUT] = true; wants_sweep[TAKE] = true };
     d_step { for (i : PUT .. TAKE) { if :: holder[i] != 0 && dead[holder[i] - 1] -> holder[i] = 0 :: else fi }; skip };
     attend();
     atomic {
       got = has_items && holder[TAKE] == 0;
       for (i : PRODUCERS .. MORTALS - 1) { got = got && halted[i] }
     };
     if
     :: atomic { got -> got = false };
        lock(TAKE);
        take();
        assert(is_whole_and_mine);
        retire(slot);
        d_step { holder[TAKE] = 0; owner[slot] = 0; item[slot] = 0; slot = NOBODY }
     :: else
     fi;
     atomic { for (i : 0 .. MORTALS - 1) { bell[i] = asleep[i] || bell[i] }; skip }
  od
}
