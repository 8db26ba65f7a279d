"""Barrier in shared memory."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Self

from convene import _api, _core, _local
from convene._api import Duration, Path, parties_and_members
from convene._core import Poller, seconds
from convene._local import CREATE, OPEN, OPEN_OR_CREATE
from convene._polling import poll


class Member(_api.Member):
    __doc__ = _api.Member.__doc__
    _handle: Barrier
    _held: _core.Member

    @property
    def replacements(self) -> int:
        return self._held.replacements

    def _arrive(self, timeout: Duration | None, quiet: bool) -> bool:
        return self._held.arrive_and_wait(self._handle, self._phase, timeout, quiet)

    async def _arrive_async(self, timeout: Duration | None) -> None:
        patience = seconds(timeout)
        if self._phase == self._held.phase:
            await poll(Poller.arrive_and_wait, self._held, patience)


class Barrier(_core.Barrier, _local.Handle, _api.Barrier[Member]):
    """Keeps a fixed number of parties in step, and tells the survivors who died.

    with convene.Barrier.open_or_create("step", 4).join("rank2") as me:
        for batch in batches:
            work(batch)
            me.arrive_and_wait()
    """

    @classmethod
    def create(
        cls,
        name: str = "",
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Make a barrier for a number of `parties`, or for `members` by name.

        With `replace_within`, the place of a member that fails or dies stays open for so long.
        """
        first = parties_and_members(name, parties, members)
        return cls._make(CREATE, name, directory, *first, linger=linger, replace_within=replace_within)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Self:
        """Open the barrier, or make it as `create` does. One of another size is WrongKind."""
        first = parties_and_members(name, parties, members)
        return cls._make(
            OPEN_OR_CREATE, name, directory, *first, linger=linger, replace_within=replace_within
        )

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open a barrier of any size, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory, 0, []))

    def join(self, label: str = "", *, timeout: Duration | None = None) -> Member:
        seconds(timeout)  # Only checks it, since a local join never waits.
        member = _core.wrap(Member, self, label, self._take_place(label))
        member._phase = member._held.phase  # With no call, no signal handler can run before the return.
        return member

    async def join_async(self, label: str = "", *, timeout: Duration | None = None) -> Member:
        return self.join(label, timeout=timeout)
