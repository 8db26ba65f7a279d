"""Queue in shared memory."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Duration, Path
from convene._api.holding import uninterruptible
from convene._core import Poller, seconds, wrap
from convene._local import CREATE, OPEN, OPEN_OR_CREATE
from convene._polling import poll
from convene._wait_group import WaitGroup

Bytes = bytes | bytearray | memoryview


class Item(_api.Task):
    """An item that this process has taken. If the process dies first, it goes back to the front.

    A `with` block ends it: as a success, or as a failure with the exception's text. One that is dropped
    without an end fails, unless its data was never read: then it goes back. Only its first end counts, and
    a failure is final.
    """

    _held: _core.Item

    @property
    def data(self) -> bytes:
        """What was put."""
        return self._held.data

    @property
    def id(self) -> int:
        """From 1, in the order of the puts."""
        return self._held.id

    @property
    def attempt(self) -> int:
        """From 1: how often it has been taken."""
        return self._held.attempt

    @uninterruptible
    def retry(self) -> None:
        """Give it back to the front. That is no death, so it does not count against `attempts`."""
        self._held.retry()


def _check_peers(peers: WaitGroup | None) -> WaitGroup | None:
    if peers is not None and not isinstance(peers, WaitGroup):
        raise TypeError(f"peers must be a convene.WaitGroup, not {type(peers).__name__}")
    return peers


class Queue(_core.Queue, _local.Handle):
    """Items of bytes, in order, between any number of processes.

    Every item that was put ends exactly once, as done or failed, whoever is killed.

        for item in convene.Queue.open_or_create("jobs"):
            with item:
                convert(item.data)
    """

    @classmethod
    def create(
        cls,
        name: str = "",
        capacity: int | None = None,
        attempts: int | None = None,
        *,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Make a queue, by default of 16 MiB and 3 attempts. Without `linger`, it ends with its last user."""
        return cls._make(CREATE, name, directory, capacity, attempts, linger=linger)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        capacity: int | None = None,
        attempts: int | None = None,
        *,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open the queue, or make one that stays until it is removed. Other figures are WrongKind."""
        return cls._make(OPEN_OR_CREATE, name, directory, capacity, attempts, linger=linger)

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open a queue, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, None, None))

    def put(self, data: Bytes, timeout: Duration | None = None) -> None:
        """Wait for room, and put the item whole or not at all. Raise Closed or TimedOut."""
        self._put(data, timeout, False)

    def try_put(self, data: Bytes, timeout: Duration = 0) -> bool:
        """Do as `put`, but return False if there is no room in time."""
        return self._put(data, timeout, True)

    async def put_async(self, data: Bytes, timeout: Duration | None = None) -> None:
        """Do as `put`, under asyncio."""
        patience = seconds(timeout)
        if not self._put(data, 0, True):
            await poll(Poller.put_item, self, data, patience, irreversible=True)

    def take(
        self, label: str = "", timeout: Duration | None = None, *, peers: WaitGroup | None = None
    ) -> Item | None:
        """Wait for an item, or raise TimedOut. Return None once the queue is finished.

        With `peers`, raise TaskFailed if there is no item and that group has a failure on record.
        """
        return wrap(Item, self, label, self._take(label, _check_peers(peers), timeout, False))

    def try_take(
        self, label: str = "", timeout: Duration = 0, *, peers: WaitGroup | None = None
    ) -> Item | None:
        """Do as `take`, but also return None if there is no item in time."""
        return wrap(Item, self, label, self._take(label, _check_peers(peers), timeout, True))

    async def take_async(
        self, label: str = "", timeout: Duration | None = None, *, peers: WaitGroup | None = None
    ) -> Item | None:
        """Do as `take`, under asyncio."""
        patience = seconds(timeout)
        return self.try_take(label, peers=peers) or wrap(
            Item, self, label, await poll(Poller.take_item, self, label, peers, patience, irreversible=True)
        )

    def __iter__(self) -> Iterator[Item]:
        return iter(self.take, None)

    def __aiter__(self) -> AsyncIterator[Item]:
        return self

    async def __anext__(self) -> Item:
        if item := await self.take_async():
            return item
        raise StopAsyncIteration

    def wait(self, timeout: Duration | None = None, *, fail_fast: bool = False) -> None:
        """Wait until every item has ended, or raise TimedOut. Raise TaskFailed if any has ever failed."""
        self._wait(timeout, bool(fail_fast), False)

    def wait_for(self, timeout: Duration, *, fail_fast: bool = False) -> bool:
        """Do as `wait`, but return False at the timeout, and otherwise True."""
        return self._wait(timeout, bool(fail_fast), True)

    async def wait_async(self, timeout: Duration | None = None, *, fail_fast: bool = False) -> None:
        """Do as `wait`, under asyncio."""
        await poll(Poller.wait_on_queue, self, bool(fail_fast), seconds(timeout))
