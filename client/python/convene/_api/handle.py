"""What the handles of all kinds have."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from convene import _core
from convene._api.arguments import Duration
from convene._blocking import sleep
from convene._errors import Error
from convene._status import Status

T = TypeVar("T")


def _pauses(timeout: Duration | None) -> Iterator[float]:
    deadline = _core.now() + _core.seconds(timeout)
    pause = 0.001
    while (left := deadline - _core.now()) > 0:
        yield min(pause, left)
        pause = min(2 * pause, 0.02)


def await_name(attempt: Callable[[], T], timeout: Duration | None, absent: tuple[type[Error], ...]) -> T:
    """Repeat `attempt` until the timeout, while it raises one of `absent`."""
    for pause in _pauses(timeout):
        with suppress(*absent):
            return attempt()
        sleep(pause)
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
        return self._status()

    def __repr__(self) -> str:
        return f"<{public_name(self)} {self.name!r}>"

    @abstractmethod
    def _name(self) -> str: ...

    @abstractmethod
    def _status(self) -> Status: ...
