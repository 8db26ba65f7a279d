"""The owner's side of a pool, for both Pool and ProcessPoolExecutor."""

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from multiprocessing.process import BaseProcess
from typing import Any

from convene import _core, _local
from convene._errors import Error, TaskFailed
from convene._shared import Shared
from convene._status import Failure
from convene.multiprocessing._queues import dumps
from convene.multiprocessing._worker import SMALL_JOB, Plan, Progress, read_reply, work

_LOOK_INTERVAL = 0.05  # How often it looks for workers that are dead or late.
_GRACE = 1.0  # Between SIGTERM and SIGKILL.
_MOST_FALSE_STARTS = 100  # Workers in a row that a signal ends before they are ready.


@dataclass(slots=True)
class Job:
    """A call. Its arguments are kept until it ends, since the handles among them must live that long."""

    call: tuple[Any, Any, Any]
    end: Callable[[bool, Any], None]  # Takes whether it succeeded, and its result or exception.
    future: Any = None  # If it can be cancelled.
    data: bytes = b""  # The pickled call, until it is sent.
    deaths: int = 0
    late: bool = False

    def begin(self) -> bool:
        """Put an end to cancelling, and tell whether it is still wanted."""
        future, self.future = self.future, None
        return future is None or bool(future.set_running_or_notify_cancel())


def _read(progress: Shared[Progress]) -> Progress:
    with progress.lock() as guard:
        return guard.value


def _remove(handle: _local.Handle) -> None:
    """Remove its file, which a forked worker that has a copy of the handle would leave behind."""
    with suppress(Error):
        _local.remove(handle.name, directory=handle._directory)


def _has_ended(process: BaseProcess) -> bool:
    """Also tell it in a program that ignores SIGCHLD or reaps all its children, which gets no exit code."""
    try:
        with suppress(PermissionError):
            if process.exitcode is None:
                os.kill(process.pid or 0, 0)
    except ProcessLookupError:
        process.join(_GRACE)  # A fork server sends the code a little later.
        return True
    return process.exitcode is not None


def _join_briefly(processes: Iterable[BaseProcess]) -> None:
    deadline = _core.now() + _GRACE
    for process in processes:
        process.join(max(deadline - _core.now(), 0))


class Manager(threading.Thread):
    """Sends jobs to workers, takes their replies, and replaces the dead.

    Other threads only add to `pending`, start workers and set flags, so that Ctrl-C there loses no job.
    """

    attempts = 1
    task_timeout = inf
    on_demand = False  # Whether workers start only as jobs come.
    error: BaseException | None = None  # Why it ends early.

    def __init__(self, make_process: Callable[..., BaseProcess], size: int | None, plan: Plan) -> None:
        super().__init__(name="convene pool", daemon=True)
        self.size: int = getattr(os, "process_cpu_count", os.cpu_count)() or 1 if size is None else size
        self._make_process, self._plan = make_process, plan
        self.workers: dict[BaseProcess, Shared[Progress]] = {}
        self._starting = threading.RLock()
        self.pending: deque[Job] = deque()
        self.hungry = threading.Event()  # Set whenever `pending` has run empty.
        self._over = threading.Event()
        self._sent: dict[int, Job] = {}
        self._submitted = self._answered = 0  # As in the standard executor, only an answer frees a worker.
        self._last_id = self._false_starts = 0
        self._woken = self._closed = False

    def start(self) -> None:
        """Start the first workers, so that they are forked before there is a thread, and then the thread."""
        try:
            self._add_workers()
        except BaseException as error:
            self.error = error
            raise
        finally:
            super().start()

    def submit(self, job: Job) -> None:
        """Add a job. The caller keeps this from racing with `close`."""
        self._submitted += 1
        self.pending.append(job)
        if len(self._sent) < self._plan.window:
            self._wake()
        if self.on_demand and len(self.workers) < self.size:
            self._add_workers()
        if self.error is not None:
            self._fail_pending()

    def close(self, error: BaseException | None = None) -> None:
        """Have it end once all jobs have. With an error, have it end the workers now, and fail the jobs."""
        self.error, self._closed = self.error or error, True
        self._wake()

    def cancel_pending(self) -> None:
        """Cancel the jobs for which there is no room yet."""
        for job in list(self.pending.copy())[self._plan.window - len(self._sent) :]:
            if future := job.future:
                future.cancel()

    def await_end(self) -> None:
        """Join it, unless one of its callbacks asks."""
        if self.ident not in (None, threading.get_ident()):
            # Before Python 3.13, a `join` that Ctrl-C interrupts cannot be repeated. And a wait without a
            # timeout would miss a signal that comes just before it blocks.
            while not self._over.wait(_LOOK_INTERVAL):
                pass
            self.join()

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            with suppress(Error):  # It has ended, or comes by at its next look.
                self._plan.replies._put(b"", None, False)

    def run(self) -> None:
        try:
            next_look = 0.0
            while True:
                self._woken = False
                self._send()
                if self.error is not None or (self._closed and not self.pending and not self._sent):
                    break
                if _core.now() < next_look:
                    self._receive(_LOOK_INTERVAL)
                else:
                    self._look()
                    next_look = _core.now() + _LOOK_INTERVAL
        except BaseException as cause:
            self.error = BrokenProcessPool(f"the pool cannot go on: {cause}")
            self.error.__cause__ = cause
        try:
            self._end_workers()
            self.pending.extendleft(self._sent.values())
            self._fail_pending()
        finally:
            self._over.set()

    def _send(self) -> None:
        pending, sent, plan = self.pending, self._sent, self._plan
        while pending and len(sent) < plan.window and self.error is None:
            job = pending.popleft()
            try:
                if not job.begin():
                    continue
                data = job.data = job.data or dumps(job.call)
                if (len(data) > SMALL_JOB and len(sent) >= self.size) or not plan.offer(plan.jobs, data):
                    return pending.appendleft(job)
                self._last_id += 1
                sent[self._last_id], job.data = job, b""
            except BaseException as error:
                job.end(False, error)
        if not pending and not self.hungry.is_set():
            self.hungry.set()

    def _receive(self, timeout: float) -> None:
        item = self._plan.replies._take_waiting("", timeout)
        number, outcome = item._consume(read_reply) if item else (0, ())
        if number < 0:
            for process in [each for each in list(self.workers) if each.pid == -number]:
                process.join(_GRACE)
            self._look()
        elif number in self._sent and outcome:
            self._answered += 1
            self._sent.pop(number).end(*outcome)
        elif number in self._sent and all(_read(each).job != number for each in list(self.workers.values())):
            self.pending.appendleft(self._sent.pop(number))  # Its taker died before it had noted the job.

    def _look(self) -> None:
        dead = [process for process in list(self.workers) if _has_ended(process)]
        for _ in range(self._plan.replies._waiting() if dead else 0):
            self._receive(0)  # A job that was answered is not lost.
        for process, progress in list(self.workers.items()):
            if process in dead:
                last = _read(self.workers.pop(process))
                _remove(progress)
                self._settle(process, last)
            elif self.task_timeout < inf and (attempt := progress.try_lock()):
                with attempt as guard:  # So that it cannot begin another job meanwhile.
                    job = self._sent.get(guard.value.job)
                    if job and _core.now() > guard.value.since + self.task_timeout:
                        job.late = True
                        process.kill()
        self._add_workers()

    def _settle(self, process: BaseProcess, progress: Progress) -> None:
        """Deal with the job of a worker that has died."""
        code = process.exitcode or 0
        how = f"killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        if process.exitcode is None:
            how = "its exit code is unknown"
        self._false_starts = 0 if progress.ready else self._false_starts + 1
        if not progress.ready and (code >= 0 or self._false_starts > _MOST_FALSE_STARTS):
            raise RuntimeError(f"a worker failed to start: {how}")
        if not (job := self._sent.pop(progress.job, None)):
            return
        job.deaths += 1
        if job.late:
            job.end(False, TimeoutError(f"the job ran for more than {self.task_timeout} s"))
        elif job.deaths < self.attempts:
            self.pending.appendleft(job)
        else:
            failure = Failure(process.pid or 0, process.name, how, True, "", datetime.now(UTC))
            job.end(False, TaskFailed(f"the job's worker died: {failure}", [failure], 1))

    def _add_workers(self) -> None:
        with self._starting:
            wanted = min(self._submitted - self._answered, self.size) if self.on_demand else self.size
            while self.error is None and len(self.workers) < wanted:
                progress = Shared.create("", Progress)
                process = self._make_process(target=work, args=(self._plan, progress))
                process.start()
                self.workers[process] = progress

    def _end_workers(self) -> None:
        """Let the workers leave, unless or until there is an error, and remove the objects."""
        with self._starting, suppress(Error):
            self._plan.jobs.close()
        for process in self.workers:
            while self.error is None and not _has_ended(process):
                process.join(_LOOK_INTERVAL)
        if not self._sent:  # An idle worker leaves by itself, and so breaks no Barrier that it has used.
            with suppress(Error):
                _join_briefly([each for each, progress in self.workers.items() if _read(progress).ready])
        for process in self.workers:
            process.terminate()
        _join_briefly(self.workers)
        for process in self.workers:
            process.kill()
            process.join()
        for handle in self._plan.gate, self._plan.jobs, self._plan.replies, *self.workers.values():
            _remove(handle)

    def _fail_pending(self) -> None:
        self.hungry.set()
        with suppress(IndexError):
            while job := self.pending.popleft():
                if job.begin():
                    job.end(False, self.error)
