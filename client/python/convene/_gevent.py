"""Local waits under gevent."""

from __future__ import annotations

import os
from collections.abc import Coroutine
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import gevent
import gevent.hub
import gevent.monkey

from convene import _core
from convene._errors import TimedOut
from convene._polling import PendingWait

T = TypeVar("T")

_READ = 1
_LONG_PAUSE = 3600.0

# For each hub: the process, its Poller, and the watcher of that.
_pollers: WeakKeyDictionary[gevent.hub.Hub, tuple[int, _core.Poller, Any]] = WeakKeyDictionary()


def is_current() -> bool:
    """Tell whether the caller is a greenlet that gevent can switch from."""
    current = gevent.getcurrent()
    if isinstance(current, gevent.hub.Hub):
        return False
    return isinstance(current, gevent.Greenlet) or bool(gevent.monkey.is_module_patched("time"))


class GeventWait(PendingWait):
    """Switches to its greenlet as soon as it is over, so that no timeout or kill can come in between."""

    _waiter: Any = None

    async def pause(self, seconds: float | None = None) -> None:
        self.block(seconds)

    def block(self, seconds: float | None = None) -> None:
        """Let other greenlets run until the wait is over, or for so long."""
        while not self.over:
            # The timer also tells the hub that it has something to wait for.
            with gevent.get_hub().loop.timer(_LONG_PAUSE if seconds is None else seconds) as timer:
                self._waiter = gevent.hub.Waiter()
                timer.start(self._wake)
                try:
                    self._waiter.get()
                except BaseException as error:
                    _core.mark_as_raised_in_wait(error)
                    raise
                finally:
                    self._waiter = None
            if seconds is not None:
                return

    def _poller(self) -> _core.Poller:
        hub = gevent.get_hub()
        process, poller, watcher = _pollers.get(hub, (0, None, None))
        if poller is None or process != os.getpid():
            if watcher is not None:
                watcher.close()
            poller = _core.Poller()
            watcher = hub.loop.io(poller.fd(), _READ, ref=False)
            watcher.start(poller.dispatch)
            _pollers[hub] = os.getpid(), poller, watcher
        return poller

    def _wake(self) -> None:
        if self._waiter is not None:
            self._waiter.switch(None)


def wait(method: str, *args: object) -> Any:
    """Wait with that method of Poller. Return None at the timeout. The native classes call this."""
    with GeventWait(getattr(_core.Poller, method), *args) as pending:
        pending.block()
        return None if isinstance(pending.error, TimedOut) else pending.result()


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits only a GeventWait, and so is never suspended."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        result: T = end.value
    return result
