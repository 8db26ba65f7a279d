"""Times each call of the Python package, on objects that are empty and that are crowded.

At a size of N, a group has N running tasks and N missing members, a semaphore has N of N + 1 permits taken,
N members have joined a barrier, and the directory has N further objects.
"""

# A tuple is how a lambda makes two calls.
# mypy: disable-error-code="func-returns-value"

import asyncio
import ctypes
import os
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import convene

Calls = dict[str, Callable[[], object]]


def group_calls(size: int, held: ExitStack) -> Calls:
    group = convene.WaitGroup.create("group", 1, members=[f"missing {i}" for i in range(size)])
    for i in range(size):
        held.enter_context(group.start(f"task {i}"))
    idle, full = convene.WaitGroup.create(), convene.WaitGroup.create(limit=size + 1)
    for _ in range(size + 1):
        held.enter_context(full.start())

    def time_out() -> None:
        with suppress(TimeoutError):
            group.wait(timeout=0)

    return {
        "add + done": lambda: (group.add(), group.done()),
        "start + done": lambda: group.start().done(),
        "start + done, with a label": lambda: group.start("label").done(),
        "add + claim + done": lambda: (group.add(), group.claim().done()),
        "expect + claim + done": lambda: (group.expect("late"), group.claim("late").done()),
        "start + fail + clear_failures": lambda: (group.start().fail("why"), group.clear_failures()),
        "try_start, with no room": full.try_start,
        "failed": group.failed,
        "wait, at zero": idle.wait,
        "wait_for(0), in vain": lambda: group.wait_for(0),
        "wait that times out at once": time_out,
        "status of a group": group.status,
        "go + wait": lambda: (idle.go(int), idle.wait()),
        "spawn + wait": lambda: (idle.spawn(int), idle.wait()),
        "exec + wait": lambda: (idle.exec(["true"]), idle.wait()),
    }


def other_calls(size: int, held: ExitStack) -> Calls:
    permits, taken = convene.Semaphore.create(slots=size + 1), convene.Semaphore.create(slots=size + 1)
    barrier = convene.Barrier.create("", size + 2)
    for _ in range(size):
        held.enter_context(permits.acquire("holder"))
        held.enter_context(barrier.join())
    for _ in range(size + 1):
        held.enter_context(taken.acquire())
    early = held.enter_context(barrier.join())
    alone = held.enter_context(convene.Barrier.create("", 1).join())
    mutex, cond = convene.Mutex.create(), convene.Cond.create()
    value = convene.Shared.create("", ctypes.c_int64 * (size + 1))

    def change() -> None:
        with value.lock() as guard:
            guard.value[0] += 1

    return {
        "acquire + release": lambda: permits.acquire().release(),
        "try_acquire, in vain": taken.try_acquire,
        "status of a semaphore": permits.status,
        "arrive_and_wait, alone": alone.arrive_and_wait,
        "arrive_and_wait_for(0), in vain": lambda: early.arrive_and_wait_for(0),
        "lock + unlock": lambda: (mutex.lock(), mutex.unlock()),
        "change a Shared of N numbers": change,
        "signal + broadcast": lambda: (cond.signal(), cond.broadcast()),
    }


def directory_calls(size: int, _: ExitStack) -> Calls:
    names = [str(i) for i in range(size + 1)]
    for name in names:
        convene.WaitGroup.create(name, linger=60)
    return {
        "create + drop": convene.WaitGroup.create,
        "create + drop, with N members": lambda: convene.WaitGroup.create(members=names),
        "open + drop": lambda: convene.WaitGroup.open("0"),
        "list": convene.list,
    }


def asyncio_calls(size: int, held: ExitStack) -> Calls:
    runner = held.enter_context(asyncio.Runner())
    idle, permits = convene.WaitGroup.create(), convene.Semaphore.create(slots=1)

    async def take_turn() -> None:
        async with await permits.acquire_async():
            await asyncio.sleep(0)

    def all_of(begin: Callable[[], Awaitable[object]]) -> Callable[[], object]:
        async def gather() -> None:
            await asyncio.gather(*(begin() for _ in range(size + 1)))

        return lambda: runner.run(gather())

    return {
        "N + 1 times wait_async, at zero": all_of(idle.wait_async),
        "N + 1 times acquire_async, on one slot": all_of(take_turn),
    }


def seconds_for(call: Callable[[], object], trials: int, trial_seconds: float) -> float:
    def trial() -> float:
        began, calls, batch = time.perf_counter(), 0, 1
        while (took := time.perf_counter() - began) < trial_seconds or calls == 0:
            for _ in range(batch):
                call()
            calls, batch = calls + batch, batch + batch // 4 + 1
        return took / calls

    return statistics.median(trial() for _ in range(trials))


@contextmanager
def prepared(make: Callable[[int, ExitStack], Calls], size: int) -> Iterator[Calls]:
    """Give the calls on objects of that size, in a directory of their own."""
    with tempfile.TemporaryDirectory(dir=os.environ["CONVENE_DIR"]) as own, ExitStack() as held:
        held.enter_context(mock.patch.dict(os.environ, CONVENE_DIR=own))
        yield make(size, held)


def time_calls(
    sizes: list[int], trials: int, trial_seconds: float, is_wanted: Callable[[str], object]
) -> dict[str, list[float]]:
    """Return the seconds of each wanted call, for each size."""
    rows: dict[str, list[float]] = {}
    for make in group_calls, other_calls, directory_calls, asyncio_calls:
        with prepared(make, 0) as calls:
            names = list(filter(is_wanted, calls))
        for size in sizes if names else ():
            with prepared(make, size) as calls:
                for name in names:
                    rows.setdefault(name, []).append(seconds_for(calls[name], trials, trial_seconds))
    return rows
