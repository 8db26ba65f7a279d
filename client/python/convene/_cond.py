"""Cond."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from convene import _api, _core, _local
from convene._api import Duration
from convene._blocking import is_under_gevent
from convene._errors import TimedOut
from convene._mutex import Mutex, lock_async
from convene._polling import PendingWait, asyncio_wait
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


AnyLock = Guard[Any] | Mutex | Lockable


class Cond(_core.Cond, _local.PlainHandle):
    """A condition variable. There are no spurious wake-ups, and a wait that gives up consumes no signal.

    with total.lock() as guard:
        changed.wait(guard, lambda: guard.value > 100)
    """

    def wait(
        self,
        lock: AnyLock,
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
        lock: AnyLock,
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
        if not is_under_gevent():
            return self._wait(lock, predicate, peers, timeout)
        from convene._gevent import GeventWait, run

        return run(self._wait_in_loop(GeventWait, lock, predicate, peers, timeout))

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
        if not await self._wait_in_loop(asyncio_wait(), lock, predicate, peers, timeout):
            _core.throw_timed_out(self)

    async def _wait_in_loop(
        self,
        kind: type[PendingWait],
        lock: AnyLock,
        predicate: Predicate | None,
        peers: WaitGroup | None,
        timeout: Duration | None,
    ) -> bool:
        deadline = _core.now() + _core.seconds(timeout)
        if predicate is not None and predicate():
            return True
        while True:
            # One place in line, which is kept while the predicate is checked.
            with kind(_core.Poller.wait_on_cond, self, peers, deadline - _core.now()) as signal:
                while not signal.has_succeeded():
                    await self._pause_unlocked(
                        signal, lock, None if predicate is None else _PREDICATE_INTERVAL
                    )
                    if signal.has_succeeded() if predicate is None else predicate():
                        return True
                    if isinstance(signal.error, TimedOut):
                        return False
                    if signal.error is not None:
                        raise signal.error

    async def _pause_unlocked(self, signal: PendingWait, lock: AnyLock, seconds: float | None) -> None:
        holder = lock._holder if isinstance(lock, Mutex) else 0
        try:
            lock.unlock() if isinstance(lock, Guard | Mutex) else lock.release()
            try:
                await signal.pause(seconds)
            except GeneratorExit:  # Its loop is gone.
                if isinstance(lock, Mutex):
                    lock._note_not_retaken(holder)
                raise
            except BaseException:
                signal.cancel()
                await _relock(type(signal), lock, holder)
                raise
            await _relock(type(signal), lock, holder)
        except BaseException:
            if signal.has_succeeded():
                self.signal()  # It was taken, but will not be acted on.
            raise


def _check(predicate: Predicate | None, peers: WaitGroup | None) -> None:
    if predicate is not None:
        _api.check_callable(predicate)
    elif peers is not None:
        raise TypeError("a wait with peers needs a predicate")


async def _relock(kind: type[PendingWait], lock: AnyLock, holder: int) -> None:
    """Take the lock for its earlier holder, and put off any cancellation until then."""
    from asyncio import CancelledError

    if not isinstance(lock, Guard | Mutex):
        lock.acquire()
        return
    cancellation = None
    while True:
        try:
            await lock_async(lock, None, kind)
            break
        except CancelledError as error:
            cancellation = error
        except BaseException:
            if isinstance(lock, Mutex):
                lock._note_not_retaken(holder)
            raise
    if isinstance(lock, Mutex):
        lock._holder = holder
    if cancellation is not None:
        raise cancellation
