/*
 * shm/kinds/semaphore.cpp, permit_numbers.cpp and limit.cpp, without the queue, which only decides who may try. A
 * permit of one number lies in the slot that its user keeps, and is taken by the toggle or by a commit. A block of
 * the bitmap has two numbers here, and their holders are one cell.
 *
 * Checked: nobody enters beyond the size or gets a number that is not below it; no two have one number; a permit
 * reads back the numbers that it took; and whenever the word is settled, the bitmap and the count stand for exactly
 * the holders, so no permit is lost, not even a dead holder's.
 */

#include "common.pml"

#ifndef SIZE
#define SIZE 2 /* At most 4. */
#endif
#ifndef USERS
#define USERS 2
#endif
#ifndef ROUNDS
#define ROUNDS 2 /* Permits of the first user, one after the other. The others take one. */
#endif
#ifndef LARGE
#define LARGE 0 /* One bit for each user whose permits take two numbers. */
#endif
#ifndef RESIZE
#define RESIZE 0 /* The size that one more process gives it, if any. */
#endif
#ifndef RECOVERERS
#define RECOVERERS 0 /* One more comes when all else is at rest. */
#endif
#if RESIZE > 0
#define RESIZERS 1
#else
#define RESIZERS 0
#endif
#define MORTALS (USERS + RESIZERS + RECOVERERS)

mtype = { nothing, hold_one, hold_none, finish, resize };

typedef Word {
  byte version;
  mtype op = nothing;
  byte slot; /* For a resize, the size. */
  byte range; /* As bits. */
  byte running
}
#define copy(to, from) to.version = from.version; to.op = from.op; to.slot = from.slot; \
  to.range = from.range; to.running = from.running
#define forget(w) w.version = 0; w.op = nothing; w.slot = 0; w.range = 0; w.running = 0

Word word;
bool cell_running[USERS];
byte cell_stamp[USERS];
byte links[USERS], links_stamp[USERS];
byte resized = SIZE, resized_stamp;
byte bitmap, bitmap_stamp[2];
byte noted[USERS], noted_stamp[2]; /* The table of holders, as the numbers whose entries name each slot. */

/* Ghosts. */
byte held[USERS]; /* The numbers that it was given, as bits. */
byte size = SIZE;
hidden byte i, bits, holders;

#define LOCALS Word w; byte block, seen

#define units(user) (1 + (LARGE >> (user) & 1))
#define is_large(range) ((range) & ((range) - 1))
#define in_block (w.range & 3 << 2 * block)
#define numbers_of(range, user) (is_large(range) -> noted[user] & (range) : (range))

inline count_holders() {
  bits = 0;
  holders = 0;
  for (i : 0 .. USERS - 1) {
    assert((bits & held[i]) == 0);
    bits = bits | held[i];
    holders = holders + (held[i] != 0) * units(i)
  };
  assert(holders == word.running)
}

/* PermitNumbers::take, for one block. */
inline take() {
  if
  :: d_step { is_large(w.range) && bitmap_stamp[block] < w.version -> seen = in_block & ~bitmap };
     d_step {
       advance(noted_stamp[block], w.version,
               for (i : 0 .. USERS - 1) { noted[i] = noted[i] & ~seen };
               noted[w.slot] = noted[w.slot] & ~(3 << 2 * block) | seen);
       seen = 0
     }
  :: !is_large(w.range) || bitmap_stamp[block] >= w.version
  fi;
  d_step { advance(bitmap_stamp[block], w.version, bitmap = bitmap | in_block) }
}

/* PermitNumbers::give_back, for one block. */
inline give_back() {
  seen = numbers_of(w.range, w.slot) & in_block;
  d_step { advance(bitmap_stamp[block], w.version, bitmap = bitmap & ~seen); seen = 0 }
}

inline settle() {
  if
  :: w.op == nothing
  :: d_step { w.op == resize -> advance(resized_stamp, w.version, resized = w.slot) }
  :: d_step {
       w.op != nothing && w.op != resize;
       advance(cell_stamp[w.slot], w.version, cell_running[w.slot] = w.op == hold_one);
       block = (w.range & 3 -> 0 : 1)
     };
     do
     :: if
        :: w.op == hold_one -> take()
        :: w.op != hold_one -> give_back()
        fi;
        if
        :: d_step { block == 0 && w.range > 3 -> block = 1 }
        :: d_step { block == 1 || w.range <= 3 -> block = 0 }; break
        fi
     od;
     atomic { if :: w.op == hold_one -> advance(links_stamp[w.slot], w.version, links[w.slot] = w.range) :: else fi }
  fi
}

/* Semaphore::next_state. Leaves the new permit's numbers in `bits`. */
inline plan(next_op, who) {
  if
  :: next_op == hold_one ->
     bits = 0;
     word.range = 0;
     holders = 0;
     i = 1;
     do
     :: holders < units(who) ->
        if :: (bitmap & i) == 0 -> bits = bits | i; holders++ :: else fi;
        word.range = word.range | (bits != 0 -> i : 0);
        i = i << 1
     :: else -> break
     od
  :: next_op == hold_none || next_op == finish -> word.range = links[who]
  :: else
  fi
}

inline note_change(next_op, who) {
  word.version++;
  word.op = next_op;
  word.slot = who;
  if
  :: next_op == resize -> size = word.slot
  :: next_op == hold_one ->
     held[who] = bits;
     word.running = word.running + units(who);
     assert(word.running <= size && bits < 1 << size)
  :: else -> held[who] = 0; word.running = word.running - units(who)
  fi;
  count_holders()
}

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
          assert(bitmap == bits && resized == size);
          for (i : 0 .. USERS - 1) { assert(held[i] == 0 || numbers_of(links[i], i) == held[i]) };
          plan(next_op, who);
          note_change(next_op, who);
          forget(w)
        };
        break
     :: d_step { w.version != word.version -> forget(w) }
     fi
  od
}

/* The swap succeeds only on the word that was loaded, so load and swap are one step. It settles nothing. */
#define toggle(from, to, fits) \
  d_step { units(me) == 1 && word.op == from && word.slot == me && fits; bits = word.range; note_change(to, me) }

/* A fast path that finds the word changed falls back on the slow one, which is therefore always an option. */
active [USERS] proctype user() provided (running_freely) {
  LOCALS;
  byte rounds;
  do
  :: rounds == (me == 0 -> ROUNDS : 1) -> break
  :: else ->
     if
     :: toggle(hold_none, hold_one, (word.range < 1 << resized && word.running < resized))
     :: commit(hold_one, me, word.running + units(me) <= resized)
     fi;
     if
     :: held[me] != 0 ->
        if
        :: toggle(hold_one, hold_none, true)
        :: commit((units(me) == 1 -> hold_none : finish), me, true)
        fi
     :: else
     fi;
     rounds++
  od
}

active [RESIZERS] proctype resizer() provided (running_freely) {
  LOCALS;
  commit(resize, RESIZE, true)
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
