"""WaitGroup, Barrier and Semaphore in shared memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Duration, Path, count_and_members, parties_and_members
from convene._core import Poller, seconds
from convene._local import CREATE, OPEN, OPEN_OR_CREATE, poll


class Task(_api.Task):
    __doc__ = _api.Task.__doc__

    def __init__(self, group: WaitGroup, label: str, native: _core.Task) -> None:
        super().__init__(group, label)
        self._native = native

    def _end(self, failure: str | None) -> None:
        if failure is None:
            self._native.done()
        else:
            self._native.fail(failure)


class WaitGroup(_core.WaitGroup, _local.Handle, _api.WaitGroup[Task]):
    """Counts tasks, and tells those who wait for them which ones failed or died.

    wg = convene.WaitGroup.create("boot", members=["db", "web"])
    with wg.claim("db"):  # in one process
        start_database()
    wg.wait(timeout=5)  # in another
    """

    @classmethod
    def create(
        cls,
        name: str = "",
        count: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        limit: int | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Make a group with `count` unclaimed units, and one for each of the `members`.

        At most `limit` tasks run at once. Without a `linger`, the group ends with its last user.
        """
        first = count_and_members(count, members)
        return cls._make(CREATE, name, directory, *first, linger=linger, limit=limit)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        count: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        limit: int | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open the group, or make it as `create` does, but with a linger of 24 h by default."""
        first = count_and_members(count, members)
        return cls._make(OPEN_OR_CREATE, name, directory, *first, linger=linger, limit=limit)

    @classmethod
    def open(
        cls,
        name: str,
        *,
        appear_timeout: Duration | None = 0,
        limit: int | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open a group, or raise NotFound after `appear_timeout`. Another `limit` is WrongKind."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, 0, [], limit=limit))

    def spawn(
        self,
        function: Callable[..., object],
        /,
        *args: object,
        label: str = "",
        timeout: Duration | None = None,
    ) -> int:
        """Run `function(*args)` in a forked child, as a task that is owned at every instant. Return its pid.

        It succeeds by returning or by `sys.exit(0)`, and fails by raising. Waits on the group reap it.
        As after `os.fork`, it must not need a lock that another thread may have held. `timeout` bounds only
        the wait for room under a limit.
        """
        _api.check_callable(function)
        with suppress(OSError):
            _flush_streams()
        return self._spawn(partial(_run_child, function, args), label, timeout)

    def exec(
        self,
        command: Sequence[Path],
        *,
        label: str = "",
        until_ready: bool = False,
        environment: Mapping[str, Path] | None = None,
        working_directory: Path = "",
        timeout: Duration | None = None,
    ) -> int:
        """Run a program, found through $PATH, as a task, and return its pid. Exit code 0 is success.

        With `until_ready` the task succeeds when the program says that it is ready, as `notify_ready`
        does, and the program runs on. Otherwise it is killed if this process ends first. `environment`
        is added to this process's own. `timeout` bounds only the wait for room under a limit.
        """
        if isinstance(command, str | bytes):
            raise TypeError(f"a command must be a list of words, not {type(command).__name__}")
        words = [os.fsencode(word) for word in command]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in dict(environment or {}).items()}
        return self._exec(words, label, bool(until_ready), variables, os.fsencode(working_directory), timeout)

    def _begin(self, claim: bool, label: str, timeout: Duration | None, quiet: bool) -> Task | None:
        native = self._take_unit(claim, label, timeout, quiet)
        return None if native is None else Task(self, label, native)

    async def _begin_async(self, claim: bool, label: str, timeout: Duration | None) -> Task:
        patience = seconds(timeout)
        task = self._begin(claim, label, 0, True)
        return task or Task(self, label, await poll(Poller.take_unit, self, claim, label, patience))

    async def _wait_async(self, timeout: Duration | None, fail_fast: bool, keep_going: bool) -> None:
        await poll(Poller.wait_on_group, self, fail_fast, keep_going, seconds(timeout))


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # It is missing or closed.
            stream.flush()


def _run_child(function: Callable[..., object], args: tuple[object, ...]) -> str | None:
    """Return why the child failed, if it did."""
    failure = None
    try:
        _api.run_to_end(function, *args)
    except SystemExit as leaving:
        failure = None if leaving.code in (None, 0) else _api.reason_of(leaving)
    except BaseException as error:
        failure = _api.reason_of(error)
        sys.excepthook(type(error), error, error.__traceback__)
    try:
        _flush_streams()
    except OSError as error:
        return failure or _api.reason_of(error)
    return failure


class Member(_api.Member):
    __doc__ = _api.Member.__doc__
    _handle: Barrier

    def __init__(self, barrier: Barrier, label: str, native: _core.Member) -> None:
        super().__init__(barrier, label)
        self._native = native

    @property
    def phase(self) -> int:
        return self._native.phase

    def _arrive(self, timeout: Duration | None, quiet: bool) -> bool:
        return self._native.arrive_and_wait(self._handle, timeout, quiet)

    async def _arrive_async(self, timeout: Duration | None) -> None:
        await poll(Poller.arrive_and_wait, self._native, seconds(timeout))

    def _end(self, failure: str | None) -> None:
        if failure is None:
            self._native.arrive_and_drop()
        else:
            self._native.fail(failure)


class Barrier(_core.Barrier, _local.Handle, _api.Barrier[Member]):
    """Keeps a fixed number of parties in step, and tells the survivors who died.

    with convene.Barrier.open_or_create("step", 4).join("rank2") as me:
        for batch in batches:
            work(batch)
            me.arrive_and_wait()
    """

    @classmethod
    def create(
        cls,
        name: str = "",
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Make a barrier for a number of `parties`, or for `members` by name."""
        return cls._make(CREATE, name, directory, *parties_and_members(name, parties, members), linger=linger)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open the barrier, or make it as `create` does. One of another size is WrongKind."""
        first = parties_and_members(name, parties, members)
        return cls._make(OPEN_OR_CREATE, name, directory, *first, linger=linger)

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open a barrier of any size, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, 0, []))

    def join(self, label: str = "") -> Member:
        return Member(self, label, self._take_place(label))


class Permit(_api.Permit):
    __doc__ = _api.Permit.__doc__

    def __init__(self, semaphore: Semaphore, label: str, native: _core.Permit) -> None:
        super().__init__(semaphore, label)
        self._native = native

    @property
    def slot(self) -> int:
        return self._native.slot

    @property
    def token(self) -> int:
        return self._native.token

    def check(self) -> None:
        self._native.check()

    def _end(self, failure: str | None) -> None:
        self._native.release()


class Semaphore(_core.Semaphore, _local.Handle, _api.Semaphore[Permit]):
    """Lets at most a number of holders in at a time, in order of arrival, and loses no slot to a death.

    with convene.Semaphore.open_or_create("gpus", 2).acquire("train") as permit:
        use_gpu(permit.slot)
    """

    @classmethod
    def create(
        cls, name: str = "", slots: int = 1, *, linger: Duration | None = None, directory: Path | None = None
    ) -> Self:
        """Make a semaphore. Without a `linger`, it ends with its last user."""
        return cls._make(CREATE, name, directory, slots, linger=linger)

    @classmethod
    def open_or_create(
        cls, name: str, slots: int = 1, *, linger: Duration | None = None, directory: Path | None = None
    ) -> Self:
        """Open the semaphore, or make one that stays until it is removed. Another size is WrongKind."""
        return cls._make(OPEN_OR_CREATE, name, directory, slots, linger=linger)

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open a semaphore of any size, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, 0))

    def _acquire(self, label: str, timeout: Duration | None, quiet: bool) -> Permit | None:
        native = self._take_slot(label, timeout, quiet)
        return None if native is None else Permit(self, label, native)

    async def _acquire_async(self, label: str, timeout: Duration | None) -> Permit:
        patience = seconds(timeout)
        permit = self._acquire(label, 0, True)
        return permit or Permit(self, label, await poll(Poller.take_slot, self, label, patience))
