"""WaitGroup in shared memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Duration, Path, count_and_members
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
