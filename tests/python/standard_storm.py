"""Kills processes at random moments, and checks each promise of convene.multiprocessing.

Usage: standard_storm.py START_METHOD SEED KILLS [ROW...]
"""

# ruff: noqa: PT017

import os
import queue
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import convene
import convene.multiprocessing as mp
from convene import ProcessPoolExecutor

PATIENCE = 60
KILLS = 0


def start(target: Callable[..., object], *args: object) -> Any:
    process = mp.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def announce(ready: Any, target: Callable[..., object], *args: object) -> None:
    ready.set()
    target(*args)


def victims(target: Callable[..., object], *args: object) -> Iterator[int]:
    """Kill one process after another, some time after it has begun `target`. Give the pid of each."""
    for _ in range(KILLS):
        process = start(announce, ready := mp.Event(), target, *args)
        assert ready.wait(PATIENCE)
        time.sleep(random.uniform(0, 0.01))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        yield process.pid


def raised(kind: type[Exception], call: Callable[..., object], *args: object) -> Any:
    try:
        call(*args)
    except kind as error:
        return error
    raise AssertionError(f"{call} did not raise {kind}")


def add_in_two_steps(lock: Any, pair: Any) -> None:
    while True:
        with lock:
            pair[0] += 1
            time.sleep(0.0001)
            pair[1] += 1
            if hasattr(lock, "wait"):
                lock.notify_all()
                lock.wait(0)


def locks() -> None:
    for lock in mp.Lock(), mp.RLock(), mp.Condition():
        pair = mp.RawArray("q", 2)
        for pid in victims(add_in_two_steps, lock, pair):
            try:
                assert lock.acquire(timeout=PATIENCE)
            except convene.OwnerDied as error:
                assert str(pid) in str(error)
                raised(convene.OwnerDied, lock.acquire, False)
                assert lock.repair(lambda pair=pair: pair.__setitem__(1, pair[0]))  # type: ignore[misc]
                assert lock.acquire(False)
            assert pair[0] == pair[1]
            lock.release()


def use_units(semaphore: Any) -> None:
    while True:
        with semaphore, semaphore:
            pass


def take_and_signal(taken: Any, given: Any) -> None:
    taken.acquire()
    given.release()
    signal.pause()


def semaphores() -> None:
    for semaphore in mp.Semaphore(2), mp.BoundedSemaphore(2):
        for _ in victims(use_units, semaphore):
            assert [semaphore.acquire(timeout=time) for time in (PATIENCE, PATIENCE, 0)] == [
                True,
                True,
                False,
            ]
            semaphore.release()
            semaphore.release()
    process = start(take_and_signal, taken := mp.Semaphore(1), given := mp.Semaphore(0))
    assert given.acquire(timeout=PATIENCE)
    process.kill()
    process.join()
    assert (taken.get_value(), given.get_value()) == (0, 0)


def toggle(event: Any) -> None:
    while True:
        event.set()
        event.is_set()
        event.clear()
        event.wait(0.0001)


def events() -> None:
    event = mp.Event()
    for _ in victims(toggle, event):
        event.clear()
        assert not event.wait(0)
        threading.Timer(0, event.set).start()
        assert event.wait(PATIENCE)


def produce(items: Any, returned: Any) -> None:
    for number in count():
        items.put((number, bytes(random.choice([10, 100_000]))))
        returned.value = number + 1


def consume(items: Any, last: Any) -> None:
    while True:
        last.value = items.get()


def queues() -> None:
    items: Any
    for items in mp.Queue(), mp.Queue(3), mp.SimpleQueue():
        returned = mp.RawValue("q")
        for _ in victims(produce, items, returned):
            numbers = [items.get()[0] for _ in iter(items.empty, True)]
            assert numbers in (list(range(returned.value)), list(range(returned.value + 1)))
            returned.value = 0
    items, last = mp.Queue(), mp.RawValue("q")
    for number in range(1, 10_000 * KILLS):
        items.put(number)
    for _ in victims(consume, items, last):
        with suppress(queue.Empty):  # The dead one may have had one item that it could not note.
            last.value, before = items.get_nowait(), last.value
            assert last.value - before in (1, 2)


def finish_items(items: Any, holding: Any) -> None:
    items.get()
    holding.set()
    while True:
        items.put(None)
        items.get()
        items.task_done()


def joinable_queues() -> None:
    for _ in range(KILLS):
        items: Any = mp.JoinableQueue()
        items.put(None)
        victim = start(finish_items, items, holding := mp.Event())
        assert holding.wait(PATIENCE)
        threading.Timer(random.uniform(0, 0.01), victim.kill).start()
        assert {failure.pid for failure in raised(convene.TaskFailed, items.join).failures} == {victim.pid}
        victim.join()


def meet(barrier: Any) -> None:
    while True:
        barrier.wait()


def barriers() -> None:
    barrier = mp.Barrier(3, timeout=PATIENCE)

    def survive() -> None:
        errors.append(raised(threading.BrokenBarrierError, meet, barrier))

    for _ in range(KILLS):
        errors: list[Exception] = []
        victim = start(meet, barrier)
        (other := threading.Thread(target=survive)).start()
        barrier.wait()
        threading.Timer(random.uniform(0, 0.01), victim.kill).start()
        survive()
        other.join()
        victim.join()
        assert [str(victim.pid) in str(error) for error in errors] == [True, True]
        assert barrier.broken
        barrier.reset()


def square(number: int) -> int:
    if number % 50 == 0:
        time.sleep(0.002)
    return number * number


def storm_pool(submit: Callable[[int], Callable[[float], int]], workers: Callable[[], list[Any]]) -> int:
    """Return how many jobs have failed."""
    killed, failures = set(), []
    for _ in range(KILLS):
        results = [submit(number) for number in range(300)]
        time.sleep(random.uniform(0, 0.005))
        for victim in random.sample(found := workers(), min(len(found), 1)):
            killed.add(victim.pid)
            victim.kill()
        for number, result in enumerate(results):
            try:
                assert result(PATIENCE) == number * number
            except convene.TaskFailed as error:
                assert "signal 9" in str(error)
                failures += [failure.pid for failure in error.failures]
    assert len(failures) == len(set(failures))
    assert set(failures) <= killed
    return len(failures)


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def pools() -> None:
    with mp.Pool(2) as pool:
        storm_pool(lambda number: pool.apply_async(square, (number,)).get, mp.active_children)
        assert "signal 9" in str(raised(convene.TaskFailed, pool.apply, die))
        assert len(set(pool.map(mp.Barrier.wait, [mp.Barrier(2, timeout=PATIENCE)] * 2, 1))) == 2  # type: ignore[attr-defined]


def executors() -> None:
    with ProcessPoolExecutor(2) as executor:
        storm_pool(lambda number: executor.submit(square, number).result, mp.active_children)
        assert "signal 9" in str(raised(convene.TaskFailed, executor.submit(die).result))
    with ProcessPoolExecutor(2, attempts=KILLS + 1) as executor:
        assert storm_pool(lambda number: executor.submit(square, number).result, mp.active_children) == 0


def hold_the_gil(pids: Any) -> None:
    pids.put(os.getpid())
    sum(range(10**15))


def own_pool(pids: Any, kind: str) -> None:
    mp.current_process().daemon = False
    pool: Any = mp.Pool(2) if kind == "Pool" else ProcessPoolExecutor(2)
    for _ in range(2):
        pool.apply_async(hold_the_gil, (pids,)) if kind == "Pool" else pool.submit(hold_the_gil, pids)
    signal.pause()


def owners() -> None:
    from multiprocessing.connection import wait

    before = set(os.listdir(os.environ["CONVENE_DIR"]))
    pids: Any = mp.Queue()
    for kind in "Pool", "executor":
        owner = start(own_pool, pids, kind)
        workers = [os.pidfd_open(pids.get(timeout=PATIENCE)) for _ in range(2)]
        owner.kill()
        for worker in workers:
            if not wait([worker], PATIENCE):
                signal.pidfd_send_signal(worker, signal.SIGKILL)
                raise AssertionError("a worker has outlived its owner")
        owner.join()
        assert len(set(os.listdir(os.environ["CONVENE_DIR"])) - before) == 1


if __name__ == "__main__":
    mp.set_start_method(sys.argv[1])
    mp.set_forkserver_preload(["__main__", "convene.multiprocessing._worker"])
    random.seed(int(sys.argv[2]))
    KILLS = int(sys.argv[3])
    for row in locks, semaphores, events, queues, joinable_queues, barriers, pools, executors, owners:
        if row.__name__ in sys.argv[4:] or not sys.argv[4:]:
            row()
