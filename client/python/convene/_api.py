"""The calls that are the same for local and remote objects.

Each is written here once, over a few private methods that the native classes and `convene.remote` supply.
At its timeout, a private wait returns None or False if it is `quiet`, and otherwise raises TimedOut.
"""

from __future__ import annotations

import os
import threading
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import CodeType, TracebackType
from typing import Any, Generic, NoReturn, Self, TypeVar, cast

from convene import _core
from convene._errors import Error, InvalidArgument, message_about
from convene._status import Failure, Status, status_of

Duration = float | timedelta
Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

T = TypeVar("T")


def reason_of(error: BaseException) -> str:
    """Give an exception's type and text, as the last line of its traceback does."""
    try:
        text = str(error)
    except Exception:
        text = ""
    line = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return line.encode(errors="backslashreplace").decode()


def names_of(members: Iterable[str]) -> list[str]:
    """List the names of members. A lone str would pass for a list of its letters."""
    if isinstance(members, str | bytes):
        raise TypeError(f"members must be a list of names, not {type(members).__name__}")
    return list(members)


def count_and_members(first: int | Iterable[str], members: Iterable[str]) -> tuple[int, list[str]]:
    """Sort out an argument that, as in C++, is either a number or the names of members."""
    if isinstance(first, Iterable) and not isinstance(first, str | bytes):
        return 0, [*first, *names_of(members)]
    return cast(int, first), names_of(members)


def parties_and_members(
    name: str, first: int | Iterable[str], members: Iterable[str]
) -> tuple[int, list[str]]:
    """Do the same for a barrier, which has names for all of its parties or for none."""
    parties, names = count_and_members(first, members)
    if names and parties not in (0, len(names)):
        raise InvalidArgument(
            message_about(name, f"{parties} parties cannot have {len(names)} names; give one")
        )
    return len(names) or parties, names


def _pauses(timeout: Duration | None) -> Iterator[float]:
    deadline = time.monotonic() + _core.seconds(timeout)
    pause = 0.001
    while (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(2 * pause, 0.02)


def await_name(attempt: Callable[[], T], timeout: Duration | None, absent: tuple[type[Error], ...]) -> T:
    """Repeat `attempt` until the timeout, while it raises one of `absent`."""
    for pause in _pauses(timeout):
        with suppress(*absent):
            return attempt()
        time.sleep(pause)
    return attempt()


async def await_name_async(
    attempt: Callable[[], Awaitable[T]], timeout: Duration | None, absent: tuple[type[Error], ...]
) -> T:
    """Do the same under asyncio."""
    import asyncio

    for pause in _pauses(timeout):
        with suppress(*absent):
            return await attempt()
        await asyncio.sleep(pause)
    return await attempt()


def public_name(instance: object) -> str:
    """Name an instance's class as users write it."""
    return f"{type(instance).__module__}.{type(instance).__qualname__}"


class Handle:
    """What the handles of all kinds have."""

    @property
    def name(self) -> str:
        """The object's name, as given or as picked."""
        return self._name()

    def status(self) -> Status:
        """Tell who holds and who waits, after recovering from the dead."""
        return status_of(self._status())

    def __repr__(self) -> str:
        return f"<{public_name(self)} {self.name!r}>"

    @abstractmethod
    def _name(self) -> str: ...

    @abstractmethod
    def _status(self) -> tuple[Any, ...]: ...


class Holding:
    """A task, member or permit: something that this process holds until it ends it, or dies."""

    def __init__(self, handle: Handle, label: str) -> None:
        self._handle = handle
        self._label = label

    @property
    def label(self) -> str:
        """The name under which statuses and reports show it."""
        return self._label

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self._end(None)
        else:
            with suppress(Error):  # The block's own exception matters more.
                self._end(reason_of(error))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            await self._end_async(None)
        else:
            with suppress(Error):
                await self._end_async(reason_of(error))

    def __repr__(self) -> str:
        return f"<{public_name(self)} {self._label!r} of {self._handle.name!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} belongs to its process; pass the {type(self._handle).__name__}"
        )

    def _fail(self, reason: str) -> None:
        if not isinstance(reason, str):
            raise TypeError(f"a reason must be a str, not {type(reason).__name__}")
        self._end(reason)

    @abstractmethod
    def _end(self, failure: str | None) -> None: ...

    async def _end_async(self, failure: str | None) -> None:
        self._end(failure)


class Task(Holding):
    """One unit of a group, which this process owns. If the process dies first, the task is lost.

    A `with` block ends it: as a success, or as a failure with the exception's text. A task that is
    dropped without an end fails. A forked child's copy does nothing.
    """

    def done(self) -> None:
        """End the task as a success. Later calls do nothing."""
        self._end(None)

    def fail(self, reason: str) -> None:
        """End the task as a failure. Later calls do nothing."""
        self._fail(reason)


class Member(Holding):
    """One party of a barrier. If its process dies, or it is dropped without leaving, the barrier breaks.

    A `with` block leaves by `arrive_and_drop`, or breaks the barrier with the exception's text. One
    thread or asyncio task at a time may use a member.
    """

    @property
    @abstractmethod
    def phase(self) -> int:
        """The number of the phase that the next wait is for."""

    def arrive_and_wait(self, timeout: Duration | None = None) -> int:
        """Wait until every party has joined and arrived, and return the phase's number, from 0.

        Raise TaskFailed if the barrier breaks first. After TimedOut, Ctrl-C or a cancellation the
        arrival stands, and calling again waits for the same phase.
        """
        self._arrive(timeout, False)
        return self.phase - 1

    def arrive_and_wait_for(self, timeout: Duration) -> bool:
        """Do as `arrive_and_wait`, but return False at the timeout, and otherwise True."""
        return self._arrive(timeout, True)

    async def arrive_and_wait_async(self, timeout: Duration | None = None) -> int:
        """Do as `arrive_and_wait`, under asyncio."""
        await self._arrive_async(timeout)
        return self.phase - 1

    def arrive_and_drop(self) -> None:
        """Arrive, and leave without breaking the barrier. Later phases have one party fewer."""
        self._end(None)

    def fail(self, reason: str) -> None:
        """Leave, and break the barrier with a reason for the others. Later calls do nothing."""
        self._fail(reason)

    @abstractmethod
    def _arrive(self, timeout: Duration | None, quiet: bool) -> bool: ...

    @abstractmethod
    async def _arrive_async(self, timeout: Duration | None) -> None: ...


class Permit(Holding):
    """One slot of a semaphore. A `with` block, dropping it or its holder's death gives it back."""

    @property
    @abstractmethod
    def slot(self) -> int:
        """From 0 to one less than the semaphore's slots. No two holders have the same."""

    @property
    @abstractmethod
    def token(self) -> int:
        """Greater than that of every earlier permit of this semaphore, for fencing."""

    @abstractmethod
    def check(self) -> None:
        """Raise Removed, or for a remote permit LeaseExpired, if the permit no longer keeps others out."""

    def release(self) -> None:
        """Give the slot back. Later calls do nothing."""
        self._end(None)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, slot {self.slot}>"


TaskT = TypeVar("TaskT", bound=Task)
MemberT = TypeVar("MemberT", bound=Member)
PermitT = TypeVar("PermitT", bound=Permit)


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
        return cast(TaskT, self._begin(False, label, timeout, False))

    def claim(self, label: str = "", *, timeout: Duration | None = None) -> TaskT:
        """Take over the member of that name, or else one added unit, or raise NothingToClaim.

        On a group with a limit, first wait for room.
        """
        return cast(TaskT, self._begin(True, label, timeout, False))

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
        function: Callable[..., object],
        /,
        *args: object,
        label: str = "",
        timeout: Duration | None = None,
    ) -> None:
        """Run `function(*args)` on a new thread, as a task. It fails if the function raises.

        `timeout` bounds only the wait for room under a limit.
        """
        check_callable(function)
        task = self.start(label, timeout=timeout)

        def run() -> None:
            with suppress(Exception), task:  # The waiters are told.
                run_to_end(function, *args)

        try:
            threading.Thread(target=run, name=label or None).start()
        except RuntimeError:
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

    def failed(self) -> bool:
        """Tell whether a failure is on record."""
        return self._failed()

    def clear_failures(self) -> list[Failure]:
        """Forget the failures so far, and return the first 64. Waits under way still report them."""
        return [Failure(*failure) for failure in self._clear_failures()]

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
    def _clear_failures(self) -> list[tuple[Any, ...]]: ...


class Barrier(Handle, Generic[MemberT]):
    """Keeps a fixed number of parties in step, and tells the survivors who died."""

    @property
    def parties(self) -> int:
        """How many parties it was made with."""
        return self._size()

    @abstractmethod
    def join(self, label: str = "") -> MemberT:
        """Take the place that `label` names, else one without a name, or raise NothingToClaim."""

    @abstractmethod
    def _size(self) -> int: ...


class Semaphore(Handle, Generic[PermitT]):
    """Lets at most a number of holders in at a time, in order of arrival, and loses no slot to a death."""

    @property
    def slots(self) -> int:
        """How many holders it lets in."""
        return self._size()

    def acquire(self, label: str = "", *, timeout: Duration | None = None) -> PermitT:
        """Wait for a slot, or raise TimedOut. `label` names the holder in statuses."""
        return cast(PermitT, self._acquire(label, timeout, False))

    def try_acquire(self, label: str = "") -> PermitT | None:
        """Take a slot only if one is free that no earlier waiter is owed."""
        return self._acquire(label, 0, True)

    def try_acquire_for(self, timeout: Duration, label: str = "") -> PermitT | None:
        """Do as `acquire`, but return None at the timeout."""
        return self._acquire(label, timeout, True)

    async def acquire_async(self, label: str = "", *, timeout: Duration | None = None) -> PermitT:
        """Do as `acquire`, under asyncio."""
        return await self._acquire_async(label, timeout)

    @abstractmethod
    def _size(self) -> int: ...

    @abstractmethod
    def _acquire(self, label: str, timeout: Duration | None, quiet: bool) -> PermitT | None: ...

    @abstractmethod
    async def _acquire_async(self, label: str, timeout: Duration | None) -> PermitT: ...


# CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR of `inspect`, which is slow to import.
_LAZY_FLAGS = 0x20 | 0x80 | 0x200
_LAZY_CURE = "pass a plain function that runs it, such as `lambda: asyncio.run(job())`"


def check_callable(function: object) -> None:
    """Refuse what a call would not run, before a task is begun or a lock is taken for it."""
    if not callable(function):
        raise TypeError(f"{type(function).__name__!r} object is not callable")
    code = getattr(function.func if isinstance(function, partial) else function, "__code__", None)
    if isinstance(code, CodeType) and code.co_flags & _LAZY_FLAGS:
        raise TypeError(f"calling {code.co_name!r} only makes a coroutine or a generator; {_LAZY_CURE}")


def run_to_end(function: Callable[..., object], /, *args: object) -> None:
    """Call `function`, and raise TypeError if it hands back its work instead of doing it."""
    result = function(*args)
    if result is not None and isinstance(result, Awaitable | Generator | AsyncGenerator):
        if isinstance(result, Coroutine):
            result.close()  # Or Python would also warn that it was never awaited.
        raise TypeError(f"it returned a {type(result).__name__!r} object, which nothing runs; {_LAZY_CURE}")
