/*
 * shm/kinds/semaphore.cpp and semaphore.hpp, without the queue, which only decides who may try. Each user takes
 * permits in the slot that it keeps, by the toggle or by a commit.
 *
 * Checked: never more than SIZE holders; no two have one number; and whenever the word is settled, the bitmap and
 * the count stand for exactly the holders, so no permit is lost, not even a dead holder's.
 */

#include "common.pml"

#ifndef SIZE
#define SIZE 2
#endif
#ifndef USERS
#define USERS 2
#endif
#ifndef ROUNDS
#define ROUNDS 2 /* Permits of the first user, one after the other. The others take one. */
#endif
#ifndef RECOVERERS
#define RECOVERERS 0 /* One more comes when all else is at rest. */
#endif
#define MORTALS (USERS + RECOVERERS)

mtype = { nothing, hold_one, hold_none, finish };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot;
  byte number;
  byte running
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; \
  to.number = from.number; to.running = from.running
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.number = 0; w.running = 0

Word word;
bool cell_running[USERS];
byte cell_stamp[USERS];
byte links[USERS], links_stamp[USERS];
byte bitmap, bitmap_stamp;

/* Ghosts. */
byte held[USERS]; /* The bit of the number that it was given, or 0. */
hidden byte i, bits, holders;

#define LOCALS Word w

inline count_holders() {
  bits = 0;
  holders = 0;
  for (i : 0 .. USERS - 1) {
    assert((bits & held[i]) == 0);
    bits = bits | held[i];
    holders = holders + (held[i] != 0)
  };
  assert(holders == word.running && holders <= SIZE && bits < (1 << SIZE))
}

inline settle() {
  if
  :: w.op == nothing
  :: d_step { w.op != nothing -> advance(cell_stamp[w.slot], w.version, cell_running[w.slot] = w.op == hold_one) };
     d_step {
       advance(bitmap_stamp, w.version,
               bitmap = (w.op == hold_one -> bitmap | 1 << w.number : bitmap & ~(1 << w.number)))
     };
     d_step { if :: w.op == hold_one -> advance(links_stamp[w.slot], w.version, links[w.slot] = w.number) :: else fi }
  fi
}

#define note_change(next_op, who) word.version++; word.op = next_op; word.slot = who; \
  word.running = word.running + (next_op == hold_one -> 1 : -1); \
  held[who] = (next_op == hold_one -> 1 << word.number : 0); count_holders()

/* Tasks::commit. What the plan reads is either current or makes the swap fail, so the two are one step. */
inline commit(next_op, who, still_right) {
  do
  :: atomic { copy(w, word) };
     settle();
     if
     :: d_step { w.version == word.version && !(still_right) -> forget(w) }; break
     :: d_step {
          w.version == word.version && (still_right);
          count_holders();
          assert(bitmap == bits);
          word.number = (next_op == hold_one -> 0 : links[who]);
          do
          :: next_op == hold_one && (bitmap >> word.number & 1) -> word.number++
          :: else -> break
          od;
          note_change(next_op, who);
          forget(w)
        };
        break
     :: d_step { w.version != word.version -> forget(w) }
     fi
  od
}

/* The swap succeeds only on the word that was loaded, so load and swap are one step. It settles nothing. */
#define toggle(from, to) d_step { word.op == from && word.slot == me; note_change(to, me) }

/* A fast path that finds the word changed falls back on the slow one, which is therefore always an option. */
active [USERS] proctype user() provided (running_freely) {
  LOCALS;
  byte rounds;
  do
  :: rounds == (me == 0 -> ROUNDS : 1) -> break
  :: else ->
     if
     :: toggle(hold_none, hold_one)
     :: commit(hold_one, me, word.running < SIZE)
     fi;
     if
     :: held[me] != 0 ->
        if
        :: toggle(hold_one, hold_none)
        :: commit(hold_none, me, true)
        fi
     :: else
     fi;
     rounds++
  od
}

/* Tasks::recover_held */
inline recover() {
  atomic { copy(w, word) };
  settle();
  atomic { forget(w) };
  do
  :: suspect == USERS -> suspect = 0; break
  :: else ->
     if
     :: cell_running[suspect] && dead[suspect] -> commit(finish, suspect, cell_running[suspect])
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

active proctype tick() {
  LOCALS;
  byte suspect;
  timeout;
  recover();
  atomic { copy(w, word) };
  settle();
  atomic {
    count_holders();
    assert(bitmap == bits);
    for (i : 0 .. USERS - 1) { assert(held[i] == 0 || (halted[i] && !dead[i])) }
  }
}
