"""Cond."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Protocol

from convene import _api, _core, _local
from convene._api import Duration
from convene._mutex import Mutex, lock_async
from convene._shared import Guard
from convene._wait_group import WaitGroup

# How often a predicate is checked in case whoever made it true died before signalling.
_PREDICATE_INTERVAL = 1.0

Predicate = Callable[[], object]


class Lockable(Protocol):
    """A lock of threading or multiprocessing."""

    def acquire(self) -> object:
        """Take the lock."""

    def release(self) -> object:
        """Let go."""


class Cond(_core.Cond, _local.PlainHandle):
    """A condition variable. There are no spurious wake-ups, and a wait that gives up consumes no signal.

    with total.lock() as guard:
        changed.wait(guard, lambda: guard.value > 100)
    """

    def wait(
        self,
        lock: Guard[Any] | Mutex | Lockable,
        predicate: Predicate | None = None,
        timeout: Duration | None = None,
        *,
        peers: WaitGroup | None = None,
    ) -> None:
        """Unlock, wait for a signal, and lock again; with a `predicate`, until that is true.

        Raise TimedOut at the timeout. If the predicate is false and the group `peers` has a failure on
        record, raise TaskFailed, so that a consumer learns of its producer's death. It returns or raises
        with the lock held, unless it was retaking the lock that failed. Unlocking a guard commits its value.
        """
        if not self.wait_for(lock, timeout, predicate, peers=peers):
            _core.throw_timed_out(self)

    def wait_for(
        self,
        lock: Guard[Any] | Mutex | Lockable,
        timeout: Duration | None,
        predicate: Predicate | None = None,
        *,
        peers: WaitGroup | None = None,
    ) -> bool:
        """Do as `wait`, but return False at the timeout, and otherwise True."""
        _check(predicate, peers)
        if not isinstance(lock, (Guard, Mutex)) and not (
            hasattr(lock, "acquire") and hasattr(lock, "release")
        ):
            raise TypeError(f"a Cond waits under a guard, a Mutex or a lock, not {type(lock).__name__}")
        return self._wait(lock, predicate, peers, timeout)

    async def wait_async(
        self,
        lock: Guard[Any] | Mutex,
        predicate: Predicate | None = None,
        timeout: Duration | None = None,
        *,
        peers: WaitGroup | None = None,
    ) -> None:
        """Do as `wait`, under asyncio. A cancelled wait takes the lock again before it ends."""
        _check(predicate, peers)
        if not isinstance(lock, (Guard, Mutex)):
            raise TypeError(f"wait_async needs a guard or a Mutex, not {type(lock).__name__}")
        deadline = time.monotonic() + _core.seconds(timeout)
        if predicate is None:
            await self._wait_once(lock, None, None, deadline)
            return
        while not (predicate() or await self._wait_once(lock, predicate, peers, deadline)):
            pass

    async def _wait_once(
        self, lock: Guard[Any] | Mutex, predicate: Predicate | None, peers: WaitGroup | None, deadline: float
    ) -> bool:
        """Hold one place in line. Return True if the predicate was found true, and False after a signal."""
        import asyncio

        from convene._asyncio import PendingWait

        interval = None if predicate is None else _PREDICATE_INTERVAL
        with PendingWait(_core.Poller.wait_on_cond, self, peers, deadline - time.monotonic()) as signal:
            while True:
                try:
                    lock.unlock()
                    try:
                        await asyncio.wait([signal], timeout=interval)
                    except asyncio.CancelledError:
                        signal.cancel()
                        await _relock(lock)
                        raise
                    await _relock(lock)
                except BaseException:
                    if signal.done() and not signal.cancelled() and signal.exception() is None:
                        self.signal()  # It was taken, but will not be acted on.
                    raise
                error = signal.exception() if signal.done() else None
                if signal.done() and error is None:
                    return False
                if predicate is not None and predicate():
                    return True
                if error is not None:
                    raise error


def _check(predicate: Predicate | None, peers: WaitGroup | None) -> None:
    if predicate is not None:
        _api.check_callable(predicate)
    elif peers is not None:
        raise TypeError("a wait with peers needs a predicate")


async def _relock(lock: Guard[Any] | Mutex) -> None:
    """Take the lock, and put off any cancellation until then."""
    from asyncio import CancelledError

    cancellation = None
    while True:
        try:
            await lock_async(lock, None)
            break
        except CancelledError as error:
            cancellation = error
        except BaseException:
            if isinstance(lock, Mutex):
                lock._note_not_retaken()
            raise
    if cancellation is not None:
        raise cancellation
