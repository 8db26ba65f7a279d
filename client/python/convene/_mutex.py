"""Mutex."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import TracebackType

from convene import _api, _core, _local
from convene._api import Duration
from convene._blocking import is_under_gevent
from convene._core import Poller, seconds
from convene._errors import OwnerDied
from convene._polling import PendingWait, asyncio_wait


async def lock_async(
    lock: _core.Mutex | _core.Guard, timeout: Duration | None, kind: type[PendingWait] | None = None
) -> None:
    """Take either kind of lock in an event loop."""
    patience = seconds(timeout)
    if lock._acquire(0):
        return
    with (kind or asyncio_wait())(Poller.lock, lock, patience) as wait:
        try:
            await wait.pause()
        except BaseException:
            if wait.has_succeeded():
                lock.unlock()
            raise
        wait.result()


class Mutex(_core.Mutex, _local.PlainHandle):
    """A lock for things that you manage yourself. It is not recursive, and any thread may unlock it.

    If its holder dies, every attempt to lock raises OwnerDied, naming it, until `repair` has succeeded.
    So it does after KeyboardInterrupt or SystemExit has left its block, unless that came in a wait.

        with convene.Mutex.open_or_create("log"):
            append_to_log()
    """

    if sys.version_info >= (3, 14):

        def __enter__(self) -> None:
            # Signal handlers now run after the call of a native `__enter__` too, but not after unpacking.
            [_] = map(_core.Mutex.__enter__, [self])

    def try_lock(self) -> bool:
        """Take the lock only if it is free."""
        return self._acquire(0)

    def try_lock_for(self, timeout: Duration) -> bool:
        """Do as `lock`, but return False at the timeout, and otherwise True."""
        return self._acquire(timeout)

    async def lock_async(self, timeout: Duration | None = None) -> None:
        """Do as `lock`, under asyncio."""
        await lock_async(self, timeout)

    def repair(self, mend: Callable[[], object]) -> bool:
        """Call `mend` under the lock if a holder has died, and return whether one had.

        If `mend` raises, or this process dies in it, the mutex still needs repair.
        """
        _api.check_callable(mend)
        if is_under_gevent():
            with suppress(OwnerDied), self:  # Waits for a living holder, which may be another greenlet.
                return False
        return self._repair(partial(_api.run_to_end, mend))

    async def repair_async(self, mend: Callable[[], object]) -> bool:
        """Do as `repair`, but wait for a living holder under asyncio. `mend` is still a plain function."""
        _api.check_callable(mend)
        with suppress(OwnerDied):
            async with self:
                return False
        return self.repair(mend)

    async def __aenter__(self) -> None:
        await lock_async(self, None)

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)
