/*
 * What the models share: faults, doorbells and ticks.
 *
 * One `d_step` is one access to shared memory with the private work around it. Where a step covers more, a
 * comment says why nobody can tell. Spin assumes sequential consistency.
 */

#ifndef FAULTS
#define FAULTS 1
#endif

#define PROCESSES 8

bool dead[PROCESSES];   /* By seat, which is the process number. This is what Probe::is_dead answers. */
bool halted[PROCESSES]; /* Dead, or stopped for good. A stop that ends is just an interleaving. */
byte faults;

#define me _pid
#define running_freely (!halted[me])

/* Kills or stops any of the first `count` processes between any two steps, FAULTS times. */
inline strike(count) {
  do
  :: atomic {
       faults < FAULTS;
       victim = 0;
       do
       :: victim + 1 < count -> victim++
       :: break
       od;
       if
       :: dead[victim] = true
       :: skip
       fi;
       halted[victim] = true;
       victim = 0;
       faults++
     }
  od
}

/* The doorbell of each process. */
bool asleep[PROCESSES];
bool bell[PROCESSES];

/* doorbell.cpp's `ring`. A ringer can die between its two halves. */
inline ring(sleeper) {
  if
  :: d_step { asleep[sleeper] -> asleep[sleeper] = false }; bell[sleeper] = true
  :: !asleep[sleeper]
  fi
}

/* AtomicPair::advance is a loop of compare-and-swaps whose effect is that of its last. */
#define advance(stamp, to, update) if :: stamp < to -> update; stamp = to :: else fi
