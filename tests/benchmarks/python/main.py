"""Times the Python package beside its peers, and prints Markdown tables.

Each cell is the median of five trials of about 100 ms, in new processes on new objects. The tools of a row
take turns in random order.
"""

import argparse
import ctypes
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import filelock
from calls import time_calls
from standard import rows_in_processes, rows_of_pools

import convene

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="only show that it runs")
parser.add_argument("--only", default="", metavar="REGEX", help="time only the rows whose titles match")
arguments = parser.parse_args()

QUICK, is_wanted = arguments.quick, re.compile(arguments.only).search
TRIALS, TRIAL_SECONDS = (1, 0.001) if QUICK else (5, 0.1)
SIZES = [0, 3] if QUICK else [0, 1500, 15000]

forking = multiprocessing.get_context("fork")

# Does the work so many times, as the process with this number.
Work = Callable[[int, int], object]
# Makes new objects, and returns the work on them.
Tool = Callable[[], Work]
# A title, and what measures the seconds of each tool.
Row = tuple[str, Callable[[], dict[str, float]]]


def convene_barrier(parties: int) -> Work:
    barrier = convene.Barrier.create("", parties)

    def work(times: int, _: int) -> None:
        with barrier.join() as me:
            for _ in range(times):
                me.arrive_and_wait()

    return work


def multiprocessing_barrier(parties: int) -> Work:
    barrier = forking.Barrier(parties)

    def work(times: int, _: int) -> None:
        for _ in range(times):
            barrier.wait()

    return work


def convene_turns() -> Work:
    turn, changed = convene.Shared.create("", ctypes.c_int), convene.Cond.create()

    def work(times: int, me: int) -> None:
        def is_my_turn() -> bool:
            return bool(guard.value == me)

        for _ in range(times):
            with turn.lock() as guard:
                changed.wait(guard, is_my_turn)
                guard.value = 1 - me
                changed.signal()

    return work


def multiprocessing_turns() -> Work:
    turn, changed = forking.RawValue(ctypes.c_int), forking.Condition(forking.Lock())

    def work(times: int, me: int) -> None:
        def is_my_turn() -> bool:
            return bool(turn.value == me)

        for _ in range(times):
            with changed:
                changed.wait_for(is_my_turn)
                turn.value = 1 - me
                changed.notify()

    return work


def with_block(make: Callable[[], Any]) -> Work:
    def work(times: int, _: int) -> None:
        lock = make()  # filelock refuses a lock that was made before a fork.
        for _ in range(times):
            with lock:
                pass

    return work


def two_calls(make: Callable[[], Any]) -> Work:
    def locking(times: int, _: int) -> None:
        lock = make()
        for _ in range(times):
            lock.lock()
            lock.unlock()

    def acquiring(times: int, _: int) -> None:
        lock = make()
        for _ in range(times):
            lock.acquire()
            lock.release()

    return locking if isinstance(make(), convene.Mutex) else acquiring


def convene_counter() -> Work:
    total = convene.Shared.create("", ctypes.c_int64)

    def work(times: int, _: int) -> None:
        for _ in range(times):
            with total.lock() as guard:
                guard.value += 1

    return work


def multiprocessing_counter() -> Work:
    total = forking.Value(ctypes.c_int64)

    def work(times: int, _: int) -> None:
        for _ in range(times):
            with total.get_lock():
                total.value += 1

    return work


def file_lock() -> filelock.BaseFileLock:
    return filelock.FileLock(os.path.join(os.environ["CONVENE_DIR"], ".filelock"))


def trial(tool: Tool, processes: int, times: int) -> float:
    """Give the seconds for one operation, from when all processes are ready until the last has finished."""
    work, ready, spans = tool(), forking.Barrier(processes), forking.SimpleQueue()

    def run(me: int) -> None:
        ready.wait()
        began = time.monotonic()
        work(times, me)
        spans.put((began, time.monotonic()))

    children = [forking.Process(target=run, args=(me,)) for me in range(processes)]
    for child in children:
        child.start()
    for child in children:
        child.join()
        if child.exitcode != 0:
            sys.exit("a trial failed")
    starts, ends = zip(*(spans.get() for _ in children), strict=True)
    return float(max(ends) - max(starts)) / times


def measure(tools: dict[str, Tool], processes: int) -> dict[str, float]:
    times = dict.fromkeys(tools, 100)
    for name in [*tools] * 2:  # Finds how many operations fill a trial.
        times[name] = max(int(TRIAL_SECONDS / trial(tools[name], processes, times[name])), 100)
    return medians({name: partial(trial, tool, processes, times[name]) for name, tool in tools.items()})


def medians(trials: dict[str, Callable[[], float]]) -> dict[str, float]:
    results: dict[str, list[float]] = {name: [] for name in trials}
    for name in random.sample([*trials] * TRIALS, TRIALS * len(trials)):
        results[name].append(trials[name]())
    return {name: statistics.median(each) for name, each in results.items()}


def import_time(module: str) -> float:
    code = f"import time; began = time.monotonic(); import {module}; print(time.monotonic() - began)"
    return statistics.median(
        float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(TRIALS)
    )


def show(seconds: float) -> str:
    unit, scale = next(each for each in [("ns", 1e9), ("µs", 1e6), ("ms", 1e3)] if seconds * each[1] < 999.5)
    return f"{seconds * scale:.3g} {unit}"


def rows_of_package() -> Iterator[Row]:
    for parties in 2, 8:
        barriers: dict[str, Tool] = {
            "convene": partial(convene_barrier, parties),
            "multiprocessing": partial(multiprocessing_barrier, parties),
        }
        yield f"Barrier, {parties} processes", partial(measure, barriers, parties)
    turns: dict[str, Tool] = {"convene": convene_turns, "multiprocessing": multiprocessing_turns}
    yield "Cond turns", partial(measure, turns, 2)
    locks: dict[str, Callable[[], Any]] = {
        "convene": convene.Mutex.create,
        "multiprocessing": forking.Lock,
        "filelock": file_lock,
    }
    for title, use in ("Mutex, in a `with` block", with_block), ("Mutex, lock + unlock", two_calls):
        yield title, partial(measure, {name: partial(use, make) for name, make in locks.items()}, 1)
    counters: dict[str, Tool] = {"convene": convene_counter, "multiprocessing": multiprocessing_counter}
    yield "Add to a shared number", partial(measure, counters, 1)
    modules = {"convene": "convene", "multiprocessing": "multiprocessing.synchronize", "filelock": "filelock"}
    yield "Import", lambda: {name: import_time(module) for name, module in modules.items()}


def rows_of_standard_interfaces() -> Iterator[Row]:
    for title, processes, tools in rows_in_processes():
        yield title, partial(measure, tools, processes)
    for title, trials in rows_of_pools(0.002 if QUICK else 1):
        yield title, partial(medians, trials)


def print_comparison(heading: str, rows: Iterator[Row]) -> None:
    print(f"\n| {heading} | convene | Peers | Ratio to the fastest |\n|---|---|---|---|")
    for title, time_tools in rows:
        if is_wanted(title):
            seconds = time_tools()
            ours = seconds.pop("convene")
            peers = ", ".join(f"{name} {show(each)}" for name, each in seconds.items())
            print(f"| {title} | {show(ours)} | {peers} | {min(seconds.values()) / ours:.1f}x |", flush=True)


def print_calls() -> None:
    print(f"\n| Call | {' | '.join(f'N = {size}' for size in SIZES)} |\n|---|{'---|' * len(SIZES)}")
    for call, times in time_calls(SIZES, TRIALS, TRIAL_SECONDS / 3, is_wanted).items():
        print(f"| {call} | {' | '.join(map(show, times))} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="convene-bench.", dir="/dev/shm") as directory:
        os.environ["CONVENE_DIR"] = directory
        print(f"## Python {sys.version_info.major}.{sys.version_info.minor}")
        print_comparison("Work", rows_of_package())
        print_comparison("Standard interface", rows_of_standard_interfaces())
        print_calls()
