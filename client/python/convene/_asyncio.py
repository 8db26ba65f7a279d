"""Local waits under asyncio: one Poller for each event loop, and no thread."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, Self
from weakref import WeakKeyDictionary

from convene import _core

_pollers: WeakKeyDictionary[asyncio.AbstractEventLoop, _core.Poller] = WeakKeyDictionary()


def _poller_of(loop: asyncio.AbstractEventLoop) -> _core.Poller:
    poller = _pollers.get(loop)
    if poller is None:
        # A user has few inotify instances, and a closed loop may live on in a traceback.
        for reference in _pollers.keyrefs():  # A copy, since other threads' loops come and go.
            if (other := reference()) is not None and other.is_closed():
                _pollers.pop(other, None)
        poller = _core.Poller()
        loop.add_reader(poller.fd(), poller.dispatch)
        _pollers[loop] = poller
    return poller


class PendingWait(asyncio.Future[Any]):
    """A wait of the running loop's Poller. The end of its `with` block cancels it.

    A plain future wakes its task one turn of the loop later, and a cancellation in between would lose the
    lock, permit or task that the wait has taken. This one wakes its task at once, from within `dispatch`.
    """

    _waiter: tuple[Callable[[Any], object], Context] | None = None
    _pending: _core.Pending | None = None

    def __init__(self, begin: Callable[..., _core.Pending], *args: object) -> None:
        super().__init__()
        self._pending = begin(_poller_of(self.get_loop()), *args, self._finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pending is not None:
            self._pending.cancel()

    def add_done_callback(
        self, callback: Callable[[Self], object], /, *, context: Context | None = None
    ) -> None:
        """Also remember the callback, by which a task awaits this."""
        self._waiter = callback, copy_context() if context is None else context
        super().add_done_callback(callback, context=self._waiter[1])

    def cancel(self, msg: Any = None) -> bool:
        """Cancel the wait at once, so that it takes nothing."""
        self.__exit__()
        return super().cancel(msg)

    def _finish(self, error: BaseException | None, result: object) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not self.remove_done_callback(waiter[0]):
            waiter = None
        if error is None:
            self.set_result(result)
        else:
            self.set_exception(error)
        if waiter is not None:
            callback, context = waiter
            context.run(callback, self)
