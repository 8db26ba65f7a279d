"""WaitGroup and Task."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from convene import _core
from convene._api.arguments import Arguments, Duration, check_callable, run_to_end
from convene._api.handle import Handle
from convene._api.holding import Holding, reason_of, uninterruptible
from convene._errors import Error
from convene._status import Failure


class Task(Holding):
    """One unit of a group, which this process owns. If the process dies first, the task is lost.

    A `with` block ends it: as a success, or as a failure with the exception's text. A task that is
    dropped without an end fails. A forked child's copy does nothing.
    """

    @uninterruptible
    def done(self) -> None:
        """End it as a success. Later calls do nothing."""
        self._end(None)

    @uninterruptible
    def fail(self, reason: str) -> None:
        """End it as a failure. Later calls do nothing."""
        self._fail(reason)


TaskT = TypeVar("TaskT", bound=Task)


def _run_as(task: Task, function: Callable[..., object], args: tuple[object, ...]) -> None:
    failure = None
    try:
        run_to_end(function, *args)
    except BaseException as error:
        failure = reason_of(error)
        # Before the task ends, since its waiter may then end the program.
        threading.excepthook(
            threading.ExceptHookArgs((type(error), error, error.__traceback__, threading.current_thread()))
        )
    finally:
        with suppress(Error):  # Its group or lease is gone, and the waiters have been told.
            task._end(failure)


class WaitGroup(Handle, Generic[TaskT]):
    """Counts tasks, and tells those who wait for them which ones failed or died."""

    def add(self, delta: int = 1) -> None:
        """Add or take away units. They belong to nobody until they are claimed, so no death settles them."""
        self._add(delta)

    def done(self) -> None:
        """Take away one unclaimed unit."""
        self._add(-1)

    def expect(self, member: str) -> None:
        """Add one unit, which only a task with this label can take."""
        self._expect(member)

    def start(self, label: str = "", *, timeout: Duration | None = None) -> TaskT:
        """Add one unit that this process owns. On a group with a limit, first wait for room."""
        return self._begin(False, label, timeout, False)  # type: ignore[return-value]

    def claim(self, label: str = "", *, timeout: Duration | None = None) -> TaskT:
        """Take over the member of that name, or else one added unit, or raise NothingToClaim.

        If that member has failed or died, this is a retry, and withdraws its failure. On a group with a
        limit, first wait for room.
        """
        return self._begin(True, label, timeout, False)  # type: ignore[return-value]

    def try_start(self, label: str = "") -> TaskT | None:
        """Do as `start`, but return None if there is no room now."""
        return self._begin(False, label, 0, True)

    def try_claim(self, label: str = "") -> TaskT | None:
        """Do as `claim`, but return None if there is no room now."""
        return self._begin(True, label, 0, True)

    def try_start_for(self, timeout: Duration, label: str = "") -> TaskT | None:
        """Do as `start`, but return None at the timeout."""
        return self._begin(False, label, timeout, True)

    def try_claim_for(self, timeout: Duration, label: str = "") -> TaskT | None:
        """Do as `claim`, but return None at the timeout."""
        return self._begin(True, label, timeout, True)

    async def start_async(self, label: str = "", *, timeout: Duration | None = None) -> TaskT:
        """Do as `start`, under asyncio."""
        return await self._begin_async(False, label, timeout)

    async def claim_async(self, label: str = "", *, timeout: Duration | None = None) -> TaskT:
        """Do as `claim`, under asyncio."""
        return await self._begin_async(True, label, timeout)

    def go(
        self,
        function: Callable[[*Arguments], object],
        /,
        *args: *Arguments,
        label: str = "",
        timeout: Duration | None = None,
    ) -> None:
        """Run `function(*args)` on a new thread, as a task. It fails if the function raises.

        The traceback is printed, as for any thread. `timeout` bounds only the wait for room under a limit.
        """
        check_callable(function)
        started = False

        def start_thread() -> None:
            nonlocal started
            threading.Thread(target=_run_as, args=(task, function, args), name=label or None).start()
            started = True

        task = self.start(label, timeout=timeout)
        try:
            _core.defer_signals(start_thread)  # threading does not survive every interruption.
        except BaseException:
            if not started:
                task.fail("no thread could be started for it")
            raise

    def wait(
        self, timeout: Duration | None = None, *, fail_fast: bool = False, keep_going: bool = False
    ) -> None:
        """Wait until the count is zero, or raise TimedOut, which says who is missing.

        With a failure on record, raise TaskFailed then; or sooner, if only unclaimed units are left and no
        task has run for 2 s. `keep_going` never gives up on those. `fail_fast` raises at the first failure.
        """
        self._wait(timeout, bool(fail_fast), bool(keep_going), False)

    def wait_for(self, timeout: Duration, *, fail_fast: bool = False, keep_going: bool = False) -> bool:
        """Do as `wait`, but return False at the timeout, and otherwise True."""
        return self._wait(timeout, bool(fail_fast), bool(keep_going), True)

    async def wait_async(
        self, timeout: Duration | None = None, *, fail_fast: bool = False, keep_going: bool = False
    ) -> None:
        """Do as `wait`, under asyncio."""
        await self._wait_async(timeout, bool(fail_fast), bool(keep_going))

    def resize(self, limit: int) -> None:
        """Change the limit of a group that was made with one. No running task is disturbed."""
        self._resize(limit)

    def failed(self) -> bool:
        """Tell whether a failure is on record."""
        return self._failed()

    def clear_failures(self) -> list[Failure]:
        """Forget the failures so far, and return the first 64. Waits under way still report them."""
        return self._clear_failures()

    @abstractmethod
    def _add(self, delta: int) -> None: ...

    @abstractmethod
    def _expect(self, member: str) -> None: ...

    @abstractmethod
    def _begin(self, claim: bool, label: str, timeout: Duration | None, quiet: bool) -> TaskT | None: ...

    @abstractmethod
    async def _begin_async(self, claim: bool, label: str, timeout: Duration | None) -> TaskT: ...

    @abstractmethod
    def _wait(self, timeout: Duration | None, fail_fast: bool, keep_going: bool, quiet: bool) -> bool: ...

    @abstractmethod
    async def _wait_async(self, timeout: Duration | None, fail_fast: bool, keep_going: bool) -> None: ...

    @abstractmethod
    def _failed(self) -> bool: ...

    @abstractmethod
    def _clear_failures(self) -> list[Failure]: ...

    @abstractmethod
    def _resize(self, limit: int, /) -> None: ...
