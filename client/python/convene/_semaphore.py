"""Semaphore in shared memory."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Duration, Path
from convene._core import Poller, seconds
from convene._local import CREATE, OPEN, OPEN_OR_CREATE
from convene._polling import poll


class Permit(_api.Permit):
    __doc__ = _api.Permit.__doc__


class Semaphore(_core.Semaphore, _local.Handle, _api.Semaphore[Permit]):
    """Lets at most a number of holders in at a time, in order of arrival, and loses no slot to a death.

    with convene.Semaphore.open_or_create("gpus", 2).acquire("train") as permit:
        use_gpu(permit.slot)
    """

    _permit_type = Permit

    @classmethod
    def create(
        cls, name: str = "", slots: int = 1, *, linger: Duration | None = None, directory: Path | None = None
    ) -> Self:
        """Make a semaphore. Without a `linger`, it ends with its last user."""
        return cls._make(CREATE, name, directory, slots, linger=linger)

    @classmethod
    def open_or_create(
        cls, name: str, slots: int = 1, *, linger: Duration | None = None, directory: Path | None = None
    ) -> Self:
        """Open the semaphore, or make one that stays until it is removed. Another size is WrongKind."""
        return cls._make(OPEN_OR_CREATE, name, directory, slots, linger=linger)

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open a semaphore of any size, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, 0))

    @cached_property
    def _identity(self) -> int:
        return self._address()  # All handles of a process share the object.

    async def _acquire_async(self, slots: int, label: str, timeout: Duration | None) -> _core.Permit:
        patience = seconds(timeout)
        return self._acquire(slots, label, 0, True) or await poll(
            Poller.take_slots, self, slots, label, patience
        )
