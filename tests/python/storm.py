"""Raises from a signal handler at seeded moments in every call and `with` block.

Usage: storm.py MODULE [SEED [TRIALS]]. Each check runs in the `except` clause, while the traceback keeps all
frames alive. Nothing may be held or half committed by then, and no interruption may be swallowed.
"""

import ctypes
import importlib
import logging  # noqa: F401  # It has fork hooks.
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import convene
import convene.multiprocessing as mp
from support import PATIENCE, eventually

api: Any = importlib.import_module(sys.argv[1])
SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 1
TRIALS = int(sys.argv[3]) if len(sys.argv) > 3 else 300 if api is convene else 60

# A name, the calls to interrupt, and what must hold afterwards.
Scenario = tuple[str, Callable[[], object], Callable[[], object]]


class Alarm(Exception):
    """Such as the time limit of a test runner, which `except Exception` could swallow."""


def soon(holds: Callable[[], object]) -> bool:
    """Allow a remote end the time to be sent by the thread that renews the leases."""
    if api is not convene:
        eventually(holds)
    return bool(holds())


def permits() -> Iterator[Scenario]:
    gpus = api.Semaphore.create(slots=2)

    def is_free() -> bool:
        return soon(lambda: gpus.status().count == 0)

    def block() -> None:
        with gpus.acquire("a") as permit, gpus.try_acquire_for(PATIENCE):
            permit.check()

    def bare_block() -> None:
        with gpus, gpus:
            pass

    def by_hand() -> None:
        permit = gpus.acquire()
        try:
            permit.check()
        finally:
            permit.release()
        _ = gpus.acquire()
        try:
            gpus.status()
        finally:
            gpus.release()

    yield "with acquire()", block, is_free
    yield "with semaphore", bare_block, is_free
    yield "acquire and release", by_hand, is_free


def tasks() -> Iterator[Scenario]:
    wg = api.WaitGroup.create(limit=2)

    def has_ended() -> bool:
        ended = soon(lambda: not wg.status().holders)
        wg.add(-wg.status().unclaimed)
        wg.clear_failures()
        return ended

    def block() -> None:
        wg.add()
        with wg.start("a"), wg.claim("b"):
            pass
        wg.wait()

    def failing_block() -> None:
        try:
            with wg.start():
                raise KeyError("why")
        except KeyError:
            pass

    def by_hand() -> None:
        task = wg.start()
        try:
            wg.failed()
        finally:
            task.done()

    ran: list[None] = []

    def ran_or_failed() -> bool:
        with suppress(convene.TaskFailed):
            wg.wait(PATIENCE)
        eventually(lambda: all(thread.name != "job" for thread in threading.enumerate()))
        return len(ran) + len(wg.clear_failures()) <= 1

    def go() -> None:
        ran.clear()
        wg.go(ran.append, None, label="job")
        wg.wait()

    yield "with start()", block, has_ended
    yield "a task that fails", failing_block, has_ended
    yield "start and done", by_hand, has_ended
    yield "go", go, ran_or_failed
    if api is convene:
        yield "spawn", lambda: (wg.spawn(int), wg.wait()), lambda: wg.wait_for(PATIENCE)
        yield "exec", lambda: (wg.exec(["true"]), wg.wait()), lambda: wg.wait_for(PATIENCE)


def members() -> Iterator[Scenario]:
    steps = [api.Barrier.create("", 1)]

    def block() -> None:
        steps[0] = api.Barrier.create("", 1)
        with steps[0].join() as me:
            me.arrive_and_wait()

    yield "with join()", block, lambda: soon(lambda: not steps[0].status().holders)

    alone, passed = api.Barrier.create("", 1), [0]
    with alone.join() as me:

        def pass_phase() -> None:
            passed[0] = me.arrive_and_wait() + 1

        def waits_for_the_same_phase() -> bool:
            expected = passed[0]
            pass_phase()
            return bool(passed[0] == expected + 1 == alone.status().phase)

        yield "arrive_and_wait", pass_phase, waits_for_the_same_phase


def locks() -> Iterator[Scenario]:
    pair = convene.Shared.create(ctype=ctypes.c_int64 * 2)
    mutex, cond, plain = convene.Mutex.create(), convene.Cond.create(), [0, 0]

    def update() -> None:
        with pair.lock() as guard:
            cond.wait_for(guard, 1e-5, bool)
            guard.value[0] += 1
            cond.broadcast()
            guard.value[1] += 1

    def is_whole() -> bool:
        guard = pair.try_lock()
        return guard is not None and guard.value[0] == guard.value[1] and not cond.waiters()

    def update_plain() -> None:
        with mutex:
            cond.wait_for(mutex, 1e-5)
            plain[0] += 1
            cond.signal()
            plain[1] += 1

    def is_whole_or_marked() -> bool:
        # Only an interruption that would end the program asks for repair.
        sound = mutex.repair(int) or plain[0] == plain[1] or sys.exc_info()[0] is Alarm
        plain[1] = plain[0]
        return sound

    yield "a Shared", update, is_whole
    yield "a Mutex", update_plain, is_whole_or_marked


def items() -> Iterator[Scenario]:
    jobs = convene.Queue.create()

    def with_block() -> None:
        jobs.put(b"a")
        with jobs.take() as item:  # type: ignore[union-attr]
            assert item.data == b"a"

    def none_is_held() -> bool:
        return not jobs.status().holders

    yield "with take()", with_block, none_is_held


def standard_locks() -> Iterator[Scenario]:
    pair, plenty = mp.BoundedSemaphore(2), mp.Semaphore(0)
    condition, acquired = mp.Condition(mp.Lock()), [0]

    def block() -> None:
        with pair, pair:
            pass

    def by_hand() -> None:
        plenty.release()
        plenty.acquire()
        acquired[0] += 1

    def wait() -> None:
        with condition:
            condition.wait(1e-5)

    def is_free() -> bool:
        free = condition.acquire(False)
        condition.release()
        return bool(free)

    yield "with a standard Semaphore", block, lambda: pair.get_value() == 2
    yield "its acquire", by_hand, lambda: plenty._units.status().ended == acquired[0]  # type: ignore[attr-defined]
    yield "a standard Condition", wait, is_free


def standard_queues() -> Iterator[Scenario]:
    received = [0]

    def pass_one(queue: Any) -> None:
        queue.put("an item")
        queue.get()
        received[0] += 1

    def none_is_lost(queue: Any) -> bool:
        """Every item that has left the queue has reached the caller."""
        status = queue._items.status()
        whole = status.ended + len(status.holders) == received[0]
        while not queue.empty():
            queue.get()
            received[0] += 1
        for _ in queue._items.status().holders:
            queue.task_done()  # Only a JoinableQueue may hold any.
        return bool(whole)

    queues: list[Any] = [mp.Queue(), mp.Queue(2), mp.JoinableQueue()]
    for queue in queues:
        received[0] = 0
        yield f"a standard {type(queue).__name__}", partial(pass_one, queue), partial(none_is_lost, queue)


def objects() -> Iterator[Scenario]:
    def use() -> None:
        wg = api.WaitGroup.open_or_create("brief", linger=60)
        api.WaitGroup.open(wg.name).status()
        with suppress(convene.NotFound):
            api.WaitGroup.open("none", appear_timeout=1e-4)
        api.remove("brief")

    def run_once() -> None:
        api.once("setup", int)
        api.remove("setup")

    def is_free() -> bool:
        api.once("setup", int, timeout=0 if api is convene else PATIENCE)
        return bool(api.status("setup").count == 0)

    yield "once", run_once, is_free
    yield "opening", use, lambda: api.WaitGroup.open_or_create("brief").wait_for(0)


def storm(name: str, act: Callable[[], object], holds: Callable[[], object], moments: random.Random) -> None:
    raised: list[type[BaseException]] = []

    def interrupt(*_: object) -> None:
        raised.append(KeyboardInterrupt if trial % 2 else Alarm)
        raise raised[0]

    signal.signal(signal.SIGALRM, interrupt)
    lengths = []
    for _ in range(3):
        began = time.monotonic()
        act()
        lengths.append(time.monotonic() - began)
    for trial in range(TRIALS if min(lengths) < 5e-4 else TRIALS // 3):
        raised.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-6, 2 * min(lengths) + 2e-5))
            while not raised:
                act()
        except (KeyboardInterrupt, Alarm):
            assert holds(), f"{name}, trial {trial}"
        else:
            raise AssertionError(f"{name}, trial {trial}: the interruption was swallowed")


if __name__ == "__main__":
    seeded = random.Random(SEED)
    for scenarios in [permits, tasks, members, objects] + [locks, items, standard_locks, standard_queues] * (
        api is convene
    ):
        for scenario in scenarios():
            storm(*scenario, seeded)
