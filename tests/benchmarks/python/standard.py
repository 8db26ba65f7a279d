"""The rows that time convene.multiprocessing and the executor beside their peers."""

import concurrent.futures
import multiprocessing
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import faster_fifo
import loky
import numpy
import pebble

import convene
import convene.multiprocessing

forking = multiprocessing.get_context("fork")
CONTEXTS = {"convene": convene.multiprocessing.get_context("fork"), "multiprocessing": forking}
EXECUTORS: dict[str, Callable[[int], Any]] = {
    "convene": partial(convene.ProcessPoolExecutor, mp_context=forking),
    "ProcessPoolExecutor": partial(concurrent.futures.ProcessPoolExecutor, mp_context=forking),
    "loky": loky.ProcessPoolExecutor,
    "Pebble": partial(pebble.ProcessPool, context=forking),
}

Work = Callable[[int, int], object]


def queue_items(make: Callable[[], Any], item: object) -> Work:
    queue = make()

    def work(times: int, me: int) -> None:
        for _ in range(times):
            queue.put(item, timeout=60) if me == 0 else queue.get(timeout=60)

    return work


def event_turns(context: Any) -> Work:
    events = context.Event(), context.Event()
    events[0].set()

    def work(times: int, me: int) -> None:
        for _ in range(times):
            events[me].wait()
            events[me].clear()
            events[1 - me].set()

    return work


def condition_turns(context: Any) -> Work:
    turn, changed = context.RawValue("i"), context.Condition()

    def work(times: int, me: int) -> None:
        for _ in range(times):
            with changed:
                while turn.value != me:
                    changed.wait()
                turn.value = 1 - me
                changed.notify()

    return work


def barrier_turns(context: Any) -> Work:
    barrier = context.Barrier(2)
    return lambda times, _: [barrier.wait() for _ in range(times)]


def with_block(kind: str, context: Any) -> Work:
    lock = getattr(context, kind)()

    def work(times: int, _: int) -> None:
        for _ in range(times):
            with lock:
                pass

    return work


def lock_calls(context: Any) -> Work:
    lock = context.Lock()

    def work(times: int, _: int) -> None:
        for _ in range(times):
            lock.acquire()
            lock.release()

    return work


def new_locks(context: Any) -> Work:
    def work(times: int, _: int) -> None:
        for _ in range(times):
            context.Lock()

    return work


def rows_in_processes() -> Iterator[tuple[str, int, dict[str, Callable[[], Work]]]]:
    """Give each row's title, its number of processes and its tools."""
    queues = {name: context.Queue for name, context in CONTEXTS.items()}
    queues["faster-fifo"] = partial(faster_fifo.Queue, 16 << 20)
    items = {
        "128 B": bytes(128),
        "16 KiB": bytes(16 << 10),
        "1 MiB": bytes(1 << 20),
        "a tuple": (1, bytes(128)),
    }
    for size, item in items.items():
        yield f"Queue, {size}", 2, {name: partial(queue_items, make, item) for name, make in queues.items()}
    for title, processes, tool in (
        ("Event turns", 2, event_turns),
        ("Condition turns", 2, condition_turns),
        ("Barrier turns", 2, barrier_turns),
        ("Lock, in a `with` block", 1, partial(with_block, "Lock")),
        ("Lock, acquire + release", 1, lock_calls),
        ("Lock, create + drop", 1, new_locks),
        ("Semaphore, in a `with` block", 1, partial(with_block, "Semaphore")),
    ):
        yield title, processes, {name: partial(tool, context) for name, context in CONTEXTS.items()}


def time_pool(pool: Any, use: Callable[[Any, int], object], times: int) -> float:
    with pool:
        use(pool, min(times, 20))  # Starts the workers.
        began = time.monotonic()
        use(pool, times)
        return (time.monotonic() - began) / times


def submit(executor: Any, function: Callable[..., object], *args: object) -> Any:
    is_pebble = isinstance(executor, pebble.ProcessPool)
    return executor.schedule(function, args) if is_pebble else executor.submit(function, *args)


def one_at_a_time(executor: Any, times: int) -> None:
    for _ in range(times):
        submit(executor, int).result()


def all_at_once(executor: Any, times: int) -> None:
    for future in [submit(executor, int) for _ in range(times)]:
        future.result()


def arrays(executor: Any, times: int) -> None:
    array = numpy.ones(1 << 20)
    for _ in range(times):
        submit(executor, numpy.negative, array).result()


def rows_of_pools(scale: float) -> Iterator[tuple[str, dict[str, Callable[[], float]]]]:
    """Give each row's title and its trials, all with two workers."""
    pools = {name: context.Pool for name, context in CONTEXTS.items()}
    rows: list[tuple[str, dict[str, Any], Callable[[Any, int], object], int]] = [
        ("An empty job, one at a time", EXECUTORS, one_at_a_time, 1000),
        ("Each of 10,000 empty jobs", EXECUTORS, all_at_once, 10_000),
        ("A job with an array of 8 MiB, each way", EXECUTORS, arrays, 10),
        ("`Pool.map`, each of 1,000,000", pools, lambda pool, times: pool.map(abs, range(times)), 1_000_000),
        (
            "`Pool.imap`, each of 10,000",
            pools,
            lambda pool, times: list(pool.imap(abs, range(times))),
            10_000,
        ),
    ]

    def trial(make: Callable[[int], Any], use: Callable[[Any, int], object], times: int) -> float:
        return time_pool(make(2), use, max(int(times * scale), 1))

    for title, makers, use, times in rows:
        yield title, {name: partial(trial, make, use, times) for name, make in makers.items()}
