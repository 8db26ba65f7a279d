"""Barrier and Member."""

from __future__ import annotations

from abc import abstractmethod
from typing import Generic, TypeVar

from convene._api.arguments import Duration
from convene._api.handle import Handle
from convene._api.holding import Holding, uninterruptible


class Member(Holding):
    """One party of a barrier. If its process dies, or it is dropped without leaving, the barrier breaks.

    A `with` block leaves by `arrive_and_drop`, or breaks the barrier with the exception's text. One
    thread or asyncio task at a time may use a member.
    """

    # Rises as the last step of a wait. So after an interruption at any point, the next is for the same phase.
    _phase: int

    @property
    def phase(self) -> int:
        """The number of the phase that the next wait is for. A replacement's is the first not completed."""
        return self._phase

    @property
    @abstractmethod
    def replacements(self) -> int:
        """How many places had been taken again when the last phase completed. All members see the same."""

    def arrive_and_wait(self, timeout: Duration | None = None) -> int:
        """Wait until every party has joined and arrived, and return the phase's number, from 0.

        Raise TaskFailed if the barrier breaks first. After TimedOut, Ctrl-C or a cancellation the
        arrival stands, and calling again waits for the same phase.
        """
        self._arrive(timeout, False)
        self._phase += 1
        return self._phase - 1

    def arrive_and_wait_for(self, timeout: Duration) -> bool:
        """Do as `arrive_and_wait`, but return False at the timeout, and otherwise True."""
        over = self._arrive(timeout, True)
        self._phase += over
        return over

    async def arrive_and_wait_async(self, timeout: Duration | None = None) -> int:
        """Do as `arrive_and_wait`, under asyncio."""
        await self._arrive_async(timeout)
        self._phase += 1
        return self._phase - 1

    @uninterruptible
    def arrive_and_drop(self) -> None:
        """Arrive, and leave without breaking the barrier. Later phases have one party fewer."""
        self._end(None)

    @uninterruptible
    def fail(self, reason: str) -> None:
        """Leave, and break the barrier with a reason for the others. Later calls do nothing."""
        self._fail(reason)

    @abstractmethod
    def _arrive(self, timeout: Duration | None, quiet: bool) -> bool: ...

    @abstractmethod
    async def _arrive_async(self, timeout: Duration | None) -> None: ...


MemberT = TypeVar("MemberT", bound=Member)


class Barrier(Handle, Generic[MemberT]):
    """Keeps a fixed number of parties in step, and tells the survivors who died."""

    @property
    def parties(self) -> int:
        """How many parties it was made with."""
        return self._size()

    @abstractmethod
    def join(self, label: str = "", *, timeout: Duration | None = None) -> MemberT:
        """Take the place that `label` names, else one without a name, or raise NothingToClaim.

        The place may be one that awaits a replacement. Only a remote join waits, to see whether the lease of
        its predecessor ends.
        """

    @abstractmethod
    async def join_async(self, label: str = "", *, timeout: Duration | None = None) -> MemberT:
        """Do as `join`, under asyncio."""

    @abstractmethod
    def _size(self) -> int: ...
