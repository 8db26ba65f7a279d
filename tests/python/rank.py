"""One rank of a job in lock step, which dies at seeded moments. A replacement runs the same code.

Usage: rank.py MODULE BARRIER RANK NUMBERS LOG. The file NUMBERS has two rows. Each step computes one from the
other, so a step that is done twice does no harm, and one that is skipped or early does.
"""

import importlib
import mmap
import os
import random
import signal
import sys

RANKS, STEPS = 4, 5000
DURING_START_UP = -1


def next_value(row: list[int], rank: int, step: int) -> int:
    return (31 * row[rank] + 17 * sum(row) + step + rank) % 1_000_000_007


def deaths_of(rank: int) -> list[tuple[int, float]]:
    """Give each attempt's step and delay.

    Three die together: one at work, one that waits for its replacement, and that replacement as it starts.
    """
    moments = random.Random(1)
    deaths: list[list[tuple[int, float]]] = [[] for _ in range(RANKS)]
    for turn, step in enumerate(sorted(moments.sample(range(0, STEPS - 100, 100), 10))):
        first, second = turn % RANKS, (turn + moments.randrange(1, RANKS)) % RANKS
        deaths[first] += (step, moments.uniform(1e-6, 3e-4)), (DURING_START_UP, moments.uniform(1e-6, 0.03))
        deaths[second].append((step, moments.uniform(0.001, 0.03)))
    return deaths[rank]


def main(module: str, name: str, rank: int, path: str, log: str) -> None:
    with open(log, "a") as starts:
        print(rank, file=starts)
    # The timer's signal kills, at any instruction.
    fatal_step, delay = [*deaths_of(rank), (STEPS, 0)][int(os.environ["CONVENE_ATTEMPT"]) - 1]
    if fatal_step == DURING_START_UP:
        signal.setitimer(signal.ITIMER_REAL, delay)
    api = importlib.import_module(module)
    with open(path, "r+b") as file:
        numbers = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    with api.Barrier.open(name, **{} if module == "convene" else {"ttl": 3}).join(f"rank{rank}") as me:
        for step in range(me.phase, STEPS):
            if step == fatal_step:
                signal.setitimer(signal.ITIMER_REAL, delay)
            if step >= fatal_step + 50:
                signal.pause()  # It must not outrun its death.
            old, new = RANKS * (step % 2), RANKS * (1 - step % 2)
            numbers[new + rank] = next_value(numbers[old : old + RANKS].tolist(), rank, step)
            me.arrive_and_wait()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4], sys.argv[5])
