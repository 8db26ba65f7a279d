"""A local wait in an event loop. Each loop has one Poller, and no thread."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, Self

from convene import _core


class PendingWait:
    """Is begun with a method of Poller. The end of its `with` block cancels it."""

    irreversible = False
    """What it takes cannot be given back, so a cancellation must not overtake its success."""
    over = False
    error: BaseException | None = None
    _result: Any = None

    def __init__(self, begin: Callable[..., _core.Pending], *args: object) -> None:
        self._pending = begin(self._poller(), *args, self._finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
        self.error = self._result = None  # A traceback may keep this object.

    def cancel(self) -> None:
        """End the wait at once, so that it takes nothing. Do nothing if it is over."""
        self._pending.cancel()

    def has_succeeded(self) -> bool:
        """Tell whether it is over, and has taken what it waited for."""
        return self.over and self.error is None

    def result(self) -> Any:
        """Give the result of a wait that is over, or raise its error."""
        if self.error is not None:
            raise self.error
        return self._result

    def _finish(self, error: BaseException | None, result: object) -> None:
        self.over, self.error, self._result = True, error, result
        self._wake()

    @abstractmethod
    async def pause(self, seconds: float | None = None) -> None:
        """Return when the wait is over, or after so long."""

    @abstractmethod
    def _poller(self) -> _core.Poller: ...

    @abstractmethod
    def _wake(self) -> None: ...


@cache
def asyncio_wait() -> type[PendingWait]:
    """Give the class for asyncio, which takes longer to import than all the rest."""
    from convene._asyncio import AsyncioWait

    return AsyncioWait


async def poll(begin: Callable[..., _core.Pending], *args: object, irreversible: bool = False) -> Any:
    """Begin a wait under asyncio, and await its result. A cancellation drops a result that it overtakes."""
    with asyncio_wait()(begin, *args) as wait:
        wait.irreversible = irreversible
        await wait.pause()
        return wait.result()
