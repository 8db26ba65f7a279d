"""Semaphore and Permit."""

from __future__ import annotations

from abc import abstractmethod
from typing import Generic, TypeVar, cast

from convene._api.arguments import Duration
from convene._api.handle import Handle
from convene._api.holding import Holding


class Permit(Holding):
    """One slot of a semaphore. A `with` block, dropping it or its holder's death gives it back."""

    @property
    @abstractmethod
    def slot(self) -> int:
        """From 0 to one less than the semaphore's slots. No two holders have the same."""

    @property
    @abstractmethod
    def token(self) -> int:
        """Greater than that of every earlier permit of this semaphore, for fencing."""

    @abstractmethod
    def check(self) -> None:
        """Raise Removed, or for a remote permit LeaseExpired, if the permit no longer keeps others out."""

    def release(self) -> None:
        """Give the slot back. Later calls do nothing."""
        self._end(None)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, slot {self.slot}>"


PermitT = TypeVar("PermitT", bound=Permit)


class Semaphore(Handle, Generic[PermitT]):
    """Lets at most a number of holders in at a time, in order of arrival, and loses no slot to a death."""

    @property
    def slots(self) -> int:
        """How many holders it lets in."""
        return self._size()

    def acquire(self, label: str = "", *, timeout: Duration | None = None) -> PermitT:
        """Wait for a slot, or raise TimedOut. `label` names the holder in statuses."""
        return cast(PermitT, self._acquire(label, timeout, False))

    def try_acquire(self, label: str = "") -> PermitT | None:
        """Take a slot only if one is free that no earlier waiter is owed."""
        return self._acquire(label, 0, True)

    def try_acquire_for(self, timeout: Duration, label: str = "") -> PermitT | None:
        """Do as `acquire`, but return None at the timeout."""
        return self._acquire(label, timeout, True)

    async def acquire_async(self, label: str = "", *, timeout: Duration | None = None) -> PermitT:
        """Do as `acquire`, under asyncio."""
        return await self._acquire_async(label, timeout)

    @abstractmethod
    def _size(self) -> int: ...

    @abstractmethod
    def _acquire(self, label: str, timeout: Duration | None, quiet: bool) -> PermitT | None: ...

    @abstractmethod
    async def _acquire_async(self, label: str, timeout: Duration | None) -> PermitT: ...
