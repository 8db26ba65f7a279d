/*
 * shm/kinds/room_queue.cpp and room_wait.cpp. Users wait for room under a limit, take it and give it back. A change
 * to the count is one step here; semaphore.pml has its parts. Slot n is the user with process number n - 1.
 *
 * The grace of a halted waiter runs out at a tick. That of a slow one may run out at any step, LAPSES times.
 *
 * Checked: nobody enters beyond the size; nobody overtakes a waiter that has not been passed over, unless there is
 * room for both; nobody is left waiting beside room that would do; no room stays with the dead; and without a
 * fault, no waiter needs a tick or a timer.
 */

#include "common.pml"

#ifndef SIZE
#define SIZE 1
#endif
#ifndef USERS
#define USERS 3 /* The first SIZE of them begin as holders. */
#endif
#ifndef PLACED
#define PLACED 0 /* How many of the rest join and fall asleep, one by one, before anything else happens. */
#endif
#ifndef TIMEOUTS
#define TIMEOUTS 0 /* One bit for each user that may time out or be cancelled. */
#endif
#ifndef LAPSES
#define LAPSES 0
#endif
#ifndef LARGE
#define LARGE 0 /* One bit for each user that waits for two units. */
#endif
#ifndef RESIZE
#define RESIZE SIZE /* The size that it gets at some moment. */
#endif
#define TICKS 3 /* For a lost ring, to begin a grace, and to end it. */

#define ticket_of(place) ((place) >> 3)
#define slot_of(place) ((place) & 7)
#define just_after(place) ((ticket_of(place) + 1) << 3)
#define is_shown(place) (slot_of(place) != 0 && shown[slot_of(place)] == place)
#define room (size - running)
#define units(user) (1 + (LARGE >> (user) & 1))

byte size = SIZE, running = SIZE;
byte first_place, last_place, last_large;
bool has_stamp[PROCESSES]; /* It has loaded `first_place`, whose stamp is still the same. */
byte offer;
byte shown[USERS + 1], next_place[USERS + 1];

/* Ghosts. */
bool given_back[USERS], holds[USERS], waiting[USERS];
byte in_line[USERS + 1]; /* Its place, from when it has shown that until it leaves or is passed over. */
byte placed, lapses;
hidden byte i, ahead;

#define is_holder(user) (holds[user] || (user < SIZE && !given_back[user]))
#define LOCALS byte first, last, next, k

#define set_first_place(place) first_place = place; for (i : 0 .. PROCESSES - 1) { has_stamp[i] = false }; skip

inline after() {
  if
  :: d_step { first == last -> next = just_after(last) }
  :: d_step { first != last && ticket_of(last) == ticket_of(first) + (slot_of(first) != 0) -> next = last }
  :: else ->
     if
     :: d_step {
          slot_of(first) != 0 && ticket_of(next_place[slot_of(first)]) == ticket_of(first) + 1;
          next = next_place[slot_of(first)]
        }
     :: d_step {
          slot_of(first) == 0 || ticket_of(next_place[slot_of(first)]) != ticket_of(first) + 1;
          next = just_after(last);
          k = SIZE
        };
        do
        :: d_step { k < USERS -> k++; next = (shown[k] > first && shown[k] < next -> shown[k] : next) }
        :: d_step { k == USERS -> k = 0 }; break
        od
     fi
  fi
}

/* RoomQueue::first. Leaves its result in `first`. */
inline find_first() {
  do
  :: d_step { first = first_place; has_stamp[me] = true };
     if
     :: d_step { last_place == 0 || first > last_place -> first = 0; has_stamp[me] = false }; break
     :: d_step { last_place != 0 && first <= last_place -> last = last_place }
     fi;
     if
     :: d_step { is_shown(first) -> last = 0; has_stamp[me] = false }; break
     :: else
     fi;
     after();
     atomic { if :: has_stamp[me] -> set_first_place(next) :: else fi; first = 0; last = 0; next = 0 }
  od
}

#define hide(place) if :: is_shown(place) -> shown[slot_of(place)] = 0; in_line[slot_of(place)] = 0 :: else fi

inline ring_first() {
  find_first();
  if
  :: first != 0 -> ring(slot_of(first) - 1)
  :: else
  fi;
  first = 0
}

inline hold() {
  if
  :: shown[me + 1] != place ->
     shown[me + 1] = place;
     d_step { set_first_place((place < first_place -> place : first_place)); in_line[me + 1] = shown[me + 1] }
  :: else
  fi;
  find_first();
  atomic { offer = (first == place -> 0 : offer); first = 0 }
}

#define tickets_ahead (ticket_of((place != 0 -> place : just_after(last_place))) - ticket_of(first_place))

/*
 * Tasks::try_begin, with `has_room` and `wanted_ahead`. A caller without a place only takes room if the queue is
 * empty here; else it joins, which its next attempt makes no different.
 */
inline attempt() {
  do
  :: room < units(me) -> break
  :: d_step { room >= units(me) -> next = room };
     if
     :: d_step {
          tickets_ahead <= 0 || (place == 0 && last_place == 0) ||
          (next - units(me) >= tickets_ahead && (last_large == 0 || last_large < first_place));
          ahead = 0;
          for (i : 1 .. USERS) {
            ahead = ahead + (in_line[i] != 0 && (place == 0 || in_line[i] < place)) * units(i - 1)
          };
          assert(ahead <= next - units(me))
        }
     :: else -> next = 0; break
     fi;
     if
     :: d_step { room == next -> running = running + units(me); next = 0; holds[me] = true; assert(running <= size) };
        break
     :: d_step { room != next -> next = 0 }
     fi
  od
}

/* Sets `timed` unless the caller is to look again at once. */
inline hurry_first() {
  find_first();
  if
  :: first == 0
  :: d_step { first != 0 && offer != ticket_of(first) -> offer = ticket_of(first); timed = true };
     ring(slot_of(first) - 1)
  :: d_step { first != 0 && offer == ticket_of(first) && !halted[slot_of(first) - 1] -> timed = true }
  :: d_step {
       first != 0 && offer == ticket_of(first) && (halted[slot_of(first) - 1] || lapses < LAPSES);
       lapses = lapses + !halted[slot_of(first) - 1];
       offer = 0
     };
     d_step { hide(first) };
     ring(slot_of(first) - 1);
     ring_first()
  fi;
  first = 0
}

active [USERS] proctype user() provided (running_freely && (placed >= PLACED || me == SIZE + placed)) {
  LOCALS;
  byte place;
  bool timed;
  if
  :: me < SIZE -> goto release
  :: else
  fi;
  attempt();
  if
  :: holds[me] -> goto release
  :: else
  fi;
  /* RoomQueue::join */
  d_step { last = last_place; place = just_after(last) | (me + 1); last_place = place; waiting[me] = true };
#if LARGE
  d_step { last_large = (units(me) > 1 && place > last_large -> place : last_large) };
#endif
  d_step { next_place[slot_of(last)] = (last != 0 -> place : 0); last = 0 };
  hold();
  /* nap, with RoomWait::poll */
  do
  :: asleep[me] = true;
     do
     :: hold();
        attempt();
        if
        :: holds[me] || units(me) > size -> goto leave
        :: !holds[me] && units(me) <= size && room <= 0 -> offer = 0; break
        :: !holds[me] && units(me) <= size && room > 0 && room < units(me) -> break
        :: else ->
           hurry_first();
           if
           :: timed -> break
           :: else
           fi
        fi
     od;
     if
     :: d_step { placed < PLACED -> placed++ }
     :: else
     fi;
     if
     :: d_step { bell[me] -> bell[me] = false; timed = false }
     :: d_step { timed && lapses < LAPSES -> timed = false }
     :: d_step { TIMEOUTS >> me & 1 -> timed = false }; goto leave
     fi
  od;
leave:
  /* ~RoomWait. Nobody can tell when it disarms, since it does not sleep again. */
  atomic { asleep[me] = false; bell[me] = false; waiting[me] = false; hide(place); place = 0 };
  find_first();
  if
  :: d_step { room > 0 -> first = 0 }; ring_first()
  :: d_step { room <= 0 -> first = 0 }
  fi;
release:
  if
  :: d_step { is_holder(me) -> running = running - units(me); holds[me] = false; given_back[me] = true }; ring_first()
  :: else
  fi
}

#if RESIZE != SIZE
/* Tasks::resize. Its death before a ring is like that of a holder which has just given its room back. */
active proctype resizer() {
  byte sleeper = SIZE;
  placed >= PLACED;
  size = RESIZE;
  do
  :: sleeper < USERS -> ring(sleeper); sleeper++
  :: else -> break
  od
}
#endif

active proctype fate() {
  byte victim;
  placed >= PLACED;
  strike(USERS)
}

/* Whenever all is at rest, there is a tick with its recovery. It must have been needless without a fault. */
active proctype tick() {
  LOCALS;
  byte ticks;
  do
  :: timeout ->
     if
     :: faults == 0 || ticks == TICKS -> break
     :: else
     fi;
     /* RoomQueue::recover and Tasks::recover_held. Their rings are left to the tick. */
     atomic {
       do
       :: find_first();
          if
          :: first != 0 && dead[slot_of(first) - 1] -> hide(first)
          :: else -> first = 0; break
          fi
       od;
       for (i : 0 .. USERS - 1) {
         if
         :: dead[i] && is_holder(i) -> running = running - units(i); holds[i] = false; given_back[i] = true
         :: else
         fi;
         bell[i] = waiting[i] && !halted[i]
       };
       ticks++
     }
  od;
  atomic {
    ahead = 0; /* The most that a waiter wants. */
    for (i : 0 .. USERS - 1) { ahead = (!halted[i] && waiting[i] && units(i) > ahead -> units(i) : ahead) };
    assert(ahead == 0 || (room < ahead && ahead <= size));
    ahead = 0;
    for (i : 0 .. USERS - 1) { ahead = ahead + (is_holder(i) && halted[i] && !dead[i]) * units(i) };
    assert(running == ahead)
  }
}
