"""Semaphore and Permit."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, TypeVar

from convene import _core
from convene._api.arguments import Duration
from convene._api.handle import Handle
from convene._api.holding import Holding
from convene._errors import Error


class Grant(Protocol):
    """What a permit holds. It gives that back when it is freed, which the record of permits prevents."""

    @property
    def slot(self) -> int:
        """As in Permit."""

    @property
    def slots(self) -> list[int]:
        """As in Permit."""

    @property
    def token(self) -> int:
        """As in Permit."""

    def check(self) -> None:
        """Do as in Permit."""

    def _end(self, failure: str | None, /) -> None: ...


class Permit(Holding):
    """One or more slots of a semaphore. A `with` block, `release` or its holder's death gives them back.

    One that is dropped stays held, for `Semaphore.release`.
    """

    _handle: Semaphore[Any]
    _held: _core.PermitEntry

    if TYPE_CHECKING:

        def release(self) -> None:
            """Give the slots back. Later calls do nothing."""

    else:
        release = _core.release_permit
        __enter__ = _core.enter_permit
        __exit__ = _core.exit_permit

    async def __aenter__(self) -> Self:
        return self.__enter__()

    @property
    def slot(self) -> int:
        """The first of its `slots`."""
        return self._held.grant.slot

    @property
    def slots(self) -> list[int]:
        """In rising order, from 0 to one less than the semaphore's slots. No two holders have the same."""
        return self._held.grant.slots

    @property
    def token(self) -> int:
        """Greater than that of every earlier permit under this name, for fencing."""
        return self._held.grant.token

    def check(self) -> None:
        """Raise Removed, or for a remote permit LeaseExpired, if the permit no longer keeps others out."""
        self._held.grant.check()

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, slot {','.join(map(str, self.slots))}>"

    def _end(self, failure: str | None) -> None:
        self._held.remove()._end(failure)

    async def _end_async(self, failure: str | None) -> None:
        await self._handle._give_back_async(self._held.remove())


PermitT = TypeVar("PermitT", bound=Permit)


class Semaphore(Handle, Generic[PermitT]):
    """Lets at most a number of holders in at a time, in order of arrival, and loses no slot to a death.

    `with semaphore:` holds a slot for its block.
    """

    _permit_type: type[PermitT]

    @property
    def slots(self) -> int:
        """How many it has now."""
        return self._size()

    def resize(self, slots: int) -> None:
        """Change that number. No holder is disturbed: after shrinking, nobody enters until there is room."""
        self._resize(slots)

    def acquire(self, label: str = "", *, slots: int = 1, timeout: Duration | None = None) -> PermitT:
        """Wait for that many slots together, or raise TimedOut. `label` names the holder in statuses."""
        return _core.make_permit(self, label, self._acquire(slots, label, timeout, False))

    def try_acquire(self, label: str = "", *, slots: int = 1) -> PermitT | None:
        """Take the slots only if they are free, and no earlier waiter is owed them."""
        return _core.make_permit(self, label, self._acquire(slots, label, 0, True))

    def try_acquire_for(self, timeout: Duration, label: str = "", *, slots: int = 1) -> PermitT | None:
        """Do as `acquire`, but return None at the timeout."""
        return _core.make_permit(self, label, self._acquire(slots, label, timeout, True))

    async def acquire_async(
        self, label: str = "", *, slots: int = 1, timeout: Duration | None = None
    ) -> PermitT:
        """Do as `acquire`, under asyncio."""
        return _core.make_permit(self, label, await self._acquire_async(slots, label, timeout))

    def __enter__(self) -> None:
        # Python runs no signal handler between the end of this statement and the block.
        _core.make_permit(self, "", self._acquire(1, "", None, False))

    if TYPE_CHECKING:

        def release(self) -> None:
            """Give back a permit of this process, or raise NotOwner."""

        def __exit__(self, *exception: object) -> None: ...

    else:
        release = _core.release_semaphore
        __exit__ = _core.exit_semaphore

    async def __aenter__(self) -> None:
        await self.acquire_async()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with suppress(*() if error is None else (Error,)):  # The block's own exception matters more.
            await self._give_back_async(_core.remove_permit(self))

    async def _give_back_async(self, grant: Any) -> None:
        grant._end(None)

    @property
    @abstractmethod
    def _identity(self) -> int:
        """The same for all handles of one semaphore."""

    @abstractmethod
    def _size(self) -> int: ...

    @abstractmethod
    def _acquire(self, slots: int, label: str, timeout: Duration | None, quiet: bool) -> Grant | None: ...

    @abstractmethod
    async def _acquire_async(self, slots: int, label: str, timeout: Duration | None) -> Grant: ...

    @abstractmethod
    def _resize(self, slots: int, /) -> None: ...
