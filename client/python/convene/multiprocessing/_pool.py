"""Pool. The standard class still cuts the work into tasks, and gathers their results."""

import multiprocessing
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import starmap
from multiprocessing import pool, util
from queue import SimpleQueue
from typing import Any

from convene.multiprocessing._manager import Job, Manager
from convene.multiprocessing._queues import dumps
from convene.multiprocessing._worker import Plan

_AHEAD_JOBS = 64  # How many small jobs wait in shared memory.
_AHEAD_BYTES = 64 << 10  # About how far an iterable is read ahead of those.
_FEEDER_GRACE = 1.0  # It may be blocked in a caller's iterable.
_TERMINATED = RuntimeError()  # As in the standard Pool, results that are outstanding then never arrive.


def _wrap(error: BaseException, *unsent: object) -> object:
    if not isinstance(error, Exception):
        raise error  # It ends the worker, and the job fails for that.
    if unsent:
        return pool.MaybeEncodingError(error, *unsent)  # type: ignore[attr-defined]
    return pool.ExceptionWithTraceback(error, error.__traceback__)  # type: ignore[attr-defined]


def _end(result: Any, index: int, succeeded: bool, value: object) -> None:
    if value is not _TERMINATED:
        result._set(index, (succeeded, value))


def _feed(batches: SimpleQueue[Any], results: dict[int, Any], manager: Manager) -> None:
    """Read the callers' iterables, which may block or never end."""

    def feed(tasks: Iterable[Any], set_length: Any) -> bool:
        index = -1
        for number, index, function, args, keywords in tasks:
            job = Job((function, args, keywords), partial(_end, results[number], index))
            with suppress(BaseException):  # The manager then fails in the same way, and reports it.
                job.data = dumps(job.call)
            size = len(job.data)
            manager.submit(job)
            while len(manager.pending) * size > _AHEAD_BYTES and manager.error is None:
                manager.hungry.wait(1)
                manager.hungry.clear()
            if manager.error is _TERMINATED:
                return False
        if set_length:
            set_length(index + 1)
        return True

    all(starmap(feed, iter(batches.get, None)))
    manager.close()


def _terminate(manager: Manager, feeder: threading.Thread, batches: SimpleQueue[Any]) -> None:
    manager.close(_TERMINATED)
    batches.put(None)
    manager.await_end()
    # If it outlived the interpreter, it would keep a job's globals, and so the objects among them.
    if feeder.ident not in (None, threading.get_ident()):
        feeder.join(_FEEDER_GRACE)


class Pool(pool.Pool):
    """If a worker dies, only the job that it ran fails, with TaskFailed."""

    _state = pool.INIT

    def __init__(
        self,
        processes: int | None = None,
        initializer: Any = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
        context: Any = None,
    ) -> None:
        if processes is not None and processes < 1:
            raise ValueError("Number of processes must be at least 1")
        if maxtasksperchild is not None and (not isinstance(maxtasksperchild, int) or maxtasksperchild <= 0):
            raise ValueError("maxtasksperchild must be a positive int or None")

        new_process = partial(self.Process, context or multiprocessing.get_context())

        def make_process(**arguments: Any) -> Any:
            process = new_process(**arguments)
            process.name, process.daemon = process.name.replace("Process", "PoolWorker"), True
            return process

        plan = Plan(initializer, initargs, maxtasksperchild, _wrap)
        self._manager = manager = Manager(make_process, processes, plan)
        self._processes, plan.window = manager.size, manager.size + _AHEAD_JOBS
        self._taskqueue: SimpleQueue[Any] = SimpleQueue()
        self._cache: dict[int, Any] = {}
        self._feeder = threading.Thread(
            target=_feed, args=(self._taskqueue, self._cache, manager), daemon=True
        )
        self._terminate = util.Finalize(
            self, _terminate, (manager, self._feeder, self._taskqueue), exitpriority=15
        )
        manager.start()
        self._feeder.start()
        self._state = pool.RUN

    @property
    def _pool(self) -> list[Any]:
        # `map` divides by its length, so it must not be empty while the dead are replaced.
        return list(self._manager.workers) or [None]

    def close(self) -> None:
        if self._state == pool.RUN:
            self._state = pool.CLOSE
            self._taskqueue.put(None)

    def join(self) -> None:
        if self._state == pool.RUN:
            raise ValueError("Pool is still running")
        self._manager.await_end()
        self._feeder.join()
