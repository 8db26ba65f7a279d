"""WaitGroup in shared memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Arguments, Duration, Path, count_and_members
from convene._blocking import is_under_gevent
from convene._core import Poller, seconds
from convene._errors import InvalidArgument, TimedOut, message_about
from convene._local import CREATE, OPEN, OPEN_OR_CREATE
from convene._polling import poll


class Task(_api.Task):
    __doc__ = _api.Task.__doc__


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
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Make a group with `count` unclaimed units, and one for each of the `members`.

        At most `limit` tasks run at once. Without a `linger`, the group ends with its last user.
        With `replace_within`, the place of a member that fails or dies stays open for so long.
        """
        first = count_and_members(count, members)
        return cls._make(
            CREATE, name, directory, *first, linger=linger, limit=limit, replace_within=replace_within
        )

    @classmethod
    def open_or_create(
        cls,
        name: str,
        count: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        limit: int | None = None,
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open the group, or make it as `create` does, but with a linger of 24 h by default."""
        first = count_and_members(count, members)
        return cls._make(
            OPEN_OR_CREATE, name, directory, *first, linger=linger, limit=limit, replace_within=replace_within
        )

    @classmethod
    def open(
        cls,
        name: str,
        *,
        appear_timeout: Duration | None = 0,
        limit: int | None = None,
        replace_within: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open a group, or raise NotFound after `appear_timeout`. Other options are WrongKind."""
        return cls._open(
            appear_timeout,
            partial(cls._make, OPEN, name, directory, 0, [], limit=limit, replace_within=replace_within),
        )

    def spawn(
        self,
        function: Callable[[*Arguments], object],
        /,
        *args: *Arguments,
        label: str = "",
        timeout: Duration | None = None,
    ) -> int:
        """Run `function(*args)` in a forked child, as a task that is owned at every instant. Return its pid.

        The child begins and ends as a `multiprocessing.Process` does, and its task ends after that. It
        succeeds by returning or by `sys.exit(0)`, and fails by raising. Waits on the group reap it. As after
        `os.fork`, it must not need a lock that another thread may have held. `timeout` bounds only the wait
        for room under a limit.
        """
        from convene._child import prepare  # multiprocessing is slow to import.

        _api.check_callable(function)
        return _when_room(partial(self._spawn, prepare(function, args, label), label), timeout)

    def exec(
        self,
        command: Sequence[Path],
        *,
        label: str = "",
        until_ready: bool = False,
        restarts: int = 0,
        then: WaitGroup | str = "",
        environment: Mapping[str, Path] | None = None,
        working_directory: Path = "",
        timeout: Duration | None = None,
    ) -> int:
        """Run a program, found through $PATH, as a task, and return its pid. Exit code 0 is success.

        After a failure it is started again as the same task, up to `restarts` times. It is killed if this
        process ends first. With `until_ready` the task succeeds when the program says that it is ready, as
        `notify_ready` does. The program then runs on: by itself, or as a task of the group `then`.
        `environment` is added to this process's own. `timeout` bounds only the wait for room under a limit.
        """
        if isinstance(command, str | bytes):
            raise TypeError(f"a command must be a list of words, not {type(command).__name__}")
        words = [os.fsencode(word) for word in command]
        variables = {os.fsencode(name): os.fsencode(value) for name, value in dict(environment or {}).items()}
        if isinstance(then, WaitGroup):
            if not os.path.samefile(then._directory, self._directory):
                raise InvalidArgument(
                    message_about(then.name, "it is in another directory than this group; use one for both")
                )
            then = then.name
        options = bool(until_ready), variables, os.fsencode(working_directory), restarts, then
        return _when_room(partial(self._exec, words, label, *options), timeout)

    def terminate(self, grace: Duration = 10, *, timeout: Duration | None = None) -> None:
        """Stop the programs and children that this process has started in the group, and wait for their end.

        They get SIGTERM, and SIGKILL after `grace`, even if this wait ends first. Each task ends as its
        process did, so one that died of either signal is lost.
        """
        patience = seconds(timeout)
        self._begin_terminate(grace)._wait(patience, False, False, False)

    async def terminate_async(self, grace: Duration = 10, *, timeout: Duration | None = None) -> None:
        """Do as `terminate`, under asyncio."""
        patience = seconds(timeout)
        await poll(Poller.wait_on_group, self._begin_terminate(grace), False, False, patience)

    def _begin(self, claim: bool, label: str, timeout: Duration | None, quiet: bool) -> Task | None:
        return _core.wrap(Task, self, label, self._take_unit(claim, label, timeout, quiet))

    async def _begin_async(self, claim: bool, label: str, timeout: Duration | None) -> Task:
        patience = seconds(timeout)
        return self._begin(claim, label, 0, True) or _core.wrap(
            Task, self, label, await poll(Poller.take_unit, self, claim, label, patience, irreversible=True)
        )

    async def _wait_async(self, timeout: Duration | None, fail_fast: bool, keep_going: bool) -> None:
        await poll(Poller.wait_on_group, self, fail_fast, keep_going, seconds(timeout))


def _when_room(start: Callable[[Duration | None], int], timeout: Duration | None) -> int:
    """Start a process. A Poller cannot wait for that, so a greenlet tries again and again."""
    if is_under_gevent():
        return _api.await_name(partial(start, 0), timeout, (TimedOut,))
    return start(timeout)
