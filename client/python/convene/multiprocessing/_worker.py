"""A pool's worker, and what passes between it and the pool's owner.

A job is known by its id in the queue of jobs. A worker notes that id in a Shared of its own before it begins,
so the owner knows what a dead worker ran. A reply is a pickle and then the id.
"""

import ctypes
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count, islice
from typing import Any

from convene import _core
from convene._errors import NoSpace, Removed
from convene._queue import Queue
from convene._shared import Shared
from convene.multiprocessing._queues import dumps, growing_queue

_ID_BYTES = 8
SMALL_JOB = 16 << 10  # A larger one is sent only when a worker is free for it.


class Progress(ctypes.Structure):
    """Whether a worker has been initialized, which job it began last, and when."""

    _fields_ = (("ready", ctypes.c_bool), ("job", ctypes.c_int64), ("since", ctypes.c_double))


class Plan:
    """What all workers of a pool are given.

    `wrap` turns a job's exception into what is sent, and also gets a result that could not be pickled.
    """

    def __init__(
        self, initializer: Any, initargs: Iterable[Any], most_jobs: int | None, wrap: Callable[..., object]
    ) -> None:
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        self.initializer, self.initargs, self.most_jobs, self.wrap = initializer, initargs, most_jobs, wrap
        self.jobs, self.replies, self.owner = growing_queue(), growing_queue(), os.getpid()
        self.gate = Shared.create("", ctypes.c_bool)
        self.window = 0  # How many jobs may be sent and not yet answered.

    def offer(self, queue: Queue, data: bytes) -> bool:
        """Put, or return False if the tmpfs is full while large items are on their way out of it."""
        if len(data) <= SMALL_JOB:
            try:
                return queue._put(data, None, False)
            except NoSpace:
                pass
        with self.gate.lock():  # Or two that fit alone could keep each other out for ever.
            crowded = self.jobs.status().bytes + self.replies.status().bytes > self.window * SMALL_JOB
            with suppress(NoSpace):
                return queue._put(data, None, False)
            if crowded:
                return False
            time.sleep(0.05)  # The pages of one that has just left may not be free yet.
            return queue._put(data, None, False)

    def reply(self, number: int, *outcome: object) -> None:
        """Without an outcome, it says that the job was not run. Minus a pid says that the worker leaves."""
        data = dumps(outcome, number.to_bytes(_ID_BYTES, signed=True))
        while not self.offer(self.replies, data):
            time.sleep(0.002)


def read_reply(data: bytes | memoryview) -> tuple[int, tuple[Any, ...]]:
    """Give a reply's number and outcome. One without bytes only wakes the owner."""
    number = int.from_bytes(data[-_ID_BYTES:], signed=True)
    try:
        return number, pickle.loads(data) if data else ()
    except BaseException as error:
        return number, (False, error)


def work(plan: Plan, progress: Shared[Progress]) -> None:
    """Run jobs until their queue ends."""
    handles = progress, plan.gate, plan.jobs, plan.replies
    _core.end_with(plan.owner, [each.name for each in handles], progress._directory)
    try:
        if plan.initializer is not None:
            plan.initializer(*plan.initargs)
    except Exception:
        logging.getLogger("concurrent.futures").critical("Exception in initializer:", exc_info=True)
        raise SystemExit(1) from None
    try:
        with progress.lock() as guard:
            guard.value.ready = True
        if all(_run_next(plan, progress) for _ in islice(count(), plan.most_jobs)):
            plan.reply(-os.getpid())
    except KeyboardInterrupt:
        raise SystemExit(130) from None  # Quietly. If the owner carries on, so does a new worker.
    except Removed:
        time.sleep(1)  # The owner has died, and `end_with` is about to end this process.


def _run_next(plan: Plan, progress: Shared[Progress]) -> bool:
    while (item := plan.jobs._take("", None, None, False)) and item.attempt > 1:
        plan.reply(item.id)  # Its first taker has died. Only the owner knows whether this job has failed.
        item._end(None)
    if item is None:
        return False
    with progress.lock() as guard:
        noted = guard.value
        noted.job, noted.since = item.id, _core.now()
    try:
        function, args, keywords = item._consume(pickle.loads)
        del item
        outcome = True, function(*args, **keywords)
    except BaseException as error:
        outcome = False, plan.wrap(error)
    try:
        plan.reply(noted.job, *outcome)
    except BaseException as error:
        unsent = () if isinstance(error, NoSpace) else outcome[1:]
        plan.reply(noted.job, False, plan.wrap(error, *unsent))
    return True
