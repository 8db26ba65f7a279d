"""Local waits under asyncio."""

from __future__ import annotations

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

from convene import _core
from convene._polling import PendingWait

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


class AsyncioWait(PendingWait):
    """A wait of the running loop's Poller."""

    _wakeup: asyncio.Future[None] | None = None

    async def pause(self, seconds: float | None = None) -> None:
        if self.over:
            return
        loop = asyncio.get_running_loop()
        self._wakeup = _Wakeup(self) if self.irreversible else loop.create_future()
        timer = None if seconds is None else loop.call_later(seconds, self._wake)
        try:
            await self._wakeup
        finally:
            self._wakeup = None
            if timer is not None:
                timer.cancel()

    def _poller(self) -> _core.Poller:
        return _poller_of(asyncio.get_running_loop())

    def _wake(self) -> None:
        if self._wakeup is not None and not self._wakeup.done():
            self._wakeup.set_result(None)


class _Wakeup(asyncio.Future[None]):
    """Wakes its waiter one turn of the loop after the wait is over.

    A cancellation in between would lose the task that the wait has taken. So it is put off
    until the waiter has run, as if it had come a moment later.
    """

    def __init__(self, wait: PendingWait) -> None:
        super().__init__()
        self._wait = wait
        self._task = asyncio.current_task()

    def cancel(self, msg: Any = None) -> bool:
        if self._wait.has_succeeded() and self._task is not None:
            self.get_loop().call_soon(_cancel_again, self._task, self._task.cancelling(), msg)
            return True
        self._wait.cancel()
        return super().cancel(msg)


def _cancel_again(task: asyncio.Task[Any], requests: int, msg: Any) -> None:
    # The end of an `asyncio.timeout` block withdraws its request.
    if not task.done() and task.cancelling() >= requests:
        task.uncancel()
        task.cancel(msg)
