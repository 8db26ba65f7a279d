"""WaitGroup, Barrier and Semaphore through a daemon."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self, TypeVar, Unpack, cast

from convene import _api
from convene._api import Duration, count_and_members, parties_and_members
from convene._core import seconds
from convene._errors import Error, Incompatible, InvalidArgument, NotOwner, TimedOut, message_about
from convene._status import Failure, Kind
from convene.remote import _wire
from convene.remote._age import note_leaving
from convene.remote._holding import Holding
from convene.remote._leases import Lease
from convene.remote._objects import Handle
from convene.remote._options import Options, Settings, settings_of
from convene.remote._rules import boot_time
from convene.remote._session import session_for
from convene.remote._steps import Steps, run, run_async, shielded
from convene.v1 import barrier_pb2, semaphore_pb2, wait_group_pb2

T = TypeVar("T")


def _run_timed(steps: Steps[T], quiet: bool) -> T | None:
    try:
        return run(steps)
    except TimedOut:
        if quiet:
            return None
        raise


def _members_of(names: list[str]) -> list[str]:
    return [_wire.text_of(name, "a member") for name in names]


class Task(Holding, _api.Task):
    """One unit of a group, held under a lease. It is lost if this process is dead or cut off for a ttl.

    A `with` block ends it: as a success, or as a failure with the exception's text. Ending a task that was
    lost raises LeaseExpired.
    """

    _noun = "task"
    _consequence = "so its work does not count"


class WaitGroup(Handle, _api.WaitGroup[Task]):
    """A WaitGroup through a daemon. It has the calls of the local one, but starts no processes."""

    _kind = Kind.WAIT_GROUP

    @classmethod
    def create(
        cls,
        name: str = "",
        count: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        limit: int | None = None,
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Make a group with `count` unclaimed units, and one for each of the `members`.

        At most `limit` tasks run at once. By default the group outlives its last use by 24 h.
        With `replace_within`, the place of a member that fails or dies stays open for so long.
        """
        request = _creation(name, count, members, limit, options)
        return cls._make(request, name, False, linger, 0, options, replace_within)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        count: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        limit: int | None = None,
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Open the group, or make it as `create` does."""
        request = _creation(name, count, members, limit, options)
        return cls._make(request, name, True, linger, 0, options, replace_within)

    @classmethod
    def _find(cls, settings: Settings, name: str) -> Steps[Self]:
        # Adding nothing checks the name and the kind, and counts as a use.
        yield from session_for(settings, name).call(wait_group_pb2.AddRequest(name=name), name)
        return cls(settings, name, 0)

    def _add(self, delta: int) -> None:
        self._call(wait_group_pb2.AddRequest(delta=_wire.integer_of(delta)))

    def _expect(self, member: str) -> None:
        self._call(wait_group_pb2.ExpectRequest(label=_wire.text_of(member, "a member")))

    def _begin_steps(self, claim: bool, label: str, timeout: Duration | None) -> Steps[Task]:
        request = wait_group_pb2.ClaimRequest() if claim else wait_group_pb2.StartRequest()
        return Task._take(self, request, label, timeout)

    def _begin(self, claim: bool, label: str, timeout: Duration | None, quiet: bool) -> Task | None:
        return _run_timed(self._begin_steps(claim, label, timeout), quiet)

    async def _begin_async(self, claim: bool, label: str, timeout: Duration | None) -> Task:
        return await run_async(self._begin_steps(claim, label, timeout))

    def _wait_steps(self, timeout: Duration | None, fail_fast: bool, keep_going: bool) -> Steps[object]:
        request = wait_group_pb2.WaitRequest(
            name=self.name, fail_fast=fail_fast, keep_going=keep_going, request_id=_wire.new_request_id()
        )
        return self._session().block(request, self.name, boot_time() + seconds(timeout))

    def _wait(self, timeout: Duration | None, fail_fast: bool, keep_going: bool, quiet: bool) -> bool:
        return _run_timed(self._wait_steps(timeout, fail_fast, keep_going), quiet) is not None

    async def _wait_async(self, timeout: Duration | None, fail_fast: bool, keep_going: bool) -> None:
        await run_async(self._wait_steps(timeout, fail_fast, keep_going))

    def _failed(self) -> bool:
        return self.status().failure_count > 0

    def _clear_failures(self) -> list[Failure]:
        return _wire.failures_of(self._call(wait_group_pb2.ClearFailuresRequest()).failures)


def _creation(
    name: str, first: int | Iterable[str], members: Iterable[str], limit: int | None, options: Options
) -> wait_group_pb2.CreateRequest:
    count, names = count_and_members(first, members)
    if limit == 0:  # On the wire, that means no limit.
        raise InvalidArgument(message_about(name, "a limit of 0 lets nothing run; give 1 or more, or None"))
    request = wait_group_pb2.CreateRequest(
        count=_wire.integer_of(count),
        members=_members_of(names),
        limit=0 if limit is None else _wire.integer_of(limit),
    )
    if names or limit:
        # A daemon of version 0.1 would ignore both fields. It does refuse a call that it does not know, while
        # later ones refuse this one only for its empty label.
        try:
            probe = wait_group_pb2.ExpectRequest(name=_wire.name_of(name) if name else "")
            run(session_for(settings_of(options), name).call(probe, name))
        except InvalidArgument:
            pass
        except Incompatible:
            cause = "the daemon is too old for members and limits; upgrade convened"
            raise Incompatible(message_about(name, cause)) from None
    return request


class Member(Holding, _api.Member):
    """One party of a barrier, held under a lease. If that is lost, the barrier breaks.

    A `with` block leaves by `arrive_and_drop`, or breaks the barrier with the exception's text.
    """

    _noun = "member"
    _consequence = "so it has left the barrier"
    _may_have_arrived = False

    def __init__(self, handle: Handle, label: str, granted: Any, lease: Lease) -> None:
        super().__init__(handle, label, granted, lease)
        self._phase = granted.phase
        self._replacements: int = granted.replacements

    @property
    def replacements(self) -> int:
        return self._replacements

    def _arrive_steps(self, timeout: Duration | None) -> Steps[bool]:
        deadline = boot_time() + seconds(timeout)
        session, name = self._handle._session(), self._handle.name
        if self._ended.locked():
            raise NotOwner(message_about(name, "this member has left its barrier; join first"))
        # A member that was told to stop may have cut its work short. But if it arrived before that, the phase
        # may have completed, and only the daemon knows.
        if self.lost.is_set() and not self._may_have_arrived:
            raise self._lease_lost(name)
        self._may_have_arrived = True
        request = barrier_pb2.ArriveRequest(lease=self._lease.token, phase=self._phase)
        try:
            self._replacements = (yield from session.block(request, name, deadline)).replacements
        except (Error, GeneratorExit):
            raise
        except BaseException:
            # The arrival must stand, even if the interruption came before the request was sent.
            yield from shielded(session.call_briefly(request, name))
            raise
        self._may_have_arrived = False
        return True

    def _arrive(self, timeout: Duration | None, quiet: bool) -> bool:
        return _run_timed(self._arrive_steps(timeout), quiet) is not None

    async def _arrive_async(self, timeout: Duration | None) -> None:
        await run_async(self._arrive_steps(timeout))

    def _end_steps(self, failure: str | None) -> Steps[None]:
        if not self._ended.locked():
            note_leaving(self._handle.name)
        return super()._end_steps(failure)

    def _request_to_end(self, failure: str | None) -> Any:
        if failure is None:
            return barrier_pb2.ArriveAndDropRequest(lease=self._lease.token)
        return super()._request_to_end(failure)


class Barrier(Handle, _api.Barrier[Member]):
    """A Barrier through a daemon. Remote and local members meet at the same one."""

    _kind = Kind.BARRIER

    @classmethod
    def create(
        cls,
        name: str = "",
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Make a barrier for a number of `parties`, or for `members` by name.

        With `replace_within`, the place of a member that fails or dies stays open for so long.
        """
        request = _barrier_creation(name, parties, members)
        return cls._make(request, name, False, linger, request.parties, options, replace_within)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        parties: int | Iterable[str] = 0,
        *,
        members: Iterable[str] = (),
        replace_within: Duration | None = None,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Open the barrier, or make it as `create` does. One of another size is WrongKind."""
        request = _barrier_creation(name, parties, members)
        return cls._make(request, name, True, linger, request.parties, options, replace_within)

    def join(self, label: str = "", *, timeout: Duration | None = None) -> Member:
        return run(Member._take(self, barrier_pb2.JoinRequest(), label, timeout))

    async def join_async(self, label: str = "", *, timeout: Duration | None = None) -> Member:
        return await run_async(Member._take(self, barrier_pb2.JoinRequest(), label, timeout))


def _barrier_creation(
    name: str, first: int | Iterable[str], members: Iterable[str]
) -> barrier_pb2.CreateBarrierRequest:
    parties, names = parties_and_members(name, first, members)
    return barrier_pb2.CreateBarrierRequest(parties=_wire.integer_of(parties), members=_members_of(names))


class Grant(Holding):
    """The lease of a permit."""

    _noun = "permit"
    _consequence = "so another may have its slot"

    @property
    def slot(self) -> int:
        return int(self._granted.slot)

    @property
    def slots(self) -> list[int]:
        return list(self._granted.slots or [self.slot])

    @property
    def token(self) -> int:
        return int(self._granted.token)

    def check(self) -> None:
        self._check_lease()


class Permit(_api.Permit):
    """Slots of a semaphore, held under a lease. A permit that is dropped stays held, for `Semaphore.release`.

    A `with` block, `release` or the lease's end gives it back. Giving back a permit that was lost raises
    LeaseExpired, since another may have had its slot meanwhile.
    """

    @property
    def lost(self) -> threading.Event:
        """Is set when the daemon says that the lease is lost, or cannot be reached for a ttl."""
        return cast(Grant, self._held.grant).lost


class Semaphore(Handle, _api.Semaphore[Permit]):
    """A Semaphore through a daemon. Remote and local callers stand in the same line."""

    _kind = Kind.SEMAPHORE
    _permit_type = Permit

    @classmethod
    def create(
        cls, name: str = "", slots: int = 1, *, linger: Duration | None = None, **options: Unpack[Options]
    ) -> Self:
        """Make a semaphore. It lingers for 24 h by default."""
        request = semaphore_pb2.CreateSemaphoreRequest(slots=_wire.integer_of(slots))
        return cls._make(request, name, False, linger, request.slots, options)

    @classmethod
    def open_or_create(
        cls, name: str, slots: int = 1, *, linger: Duration | None = None, **options: Unpack[Options]
    ) -> Self:
        """Open the semaphore, or make it as `create` does. One of another size is WrongKind."""
        request = semaphore_pb2.CreateSemaphoreRequest(slots=_wire.integer_of(slots))
        return cls._make(request, name, True, linger, request.slots, options)

    @cached_property
    def _identity(self) -> int:
        # Cached, or Ctrl-C could land here and stop `release` before it has found its permit. The cache is
        # pickled with the handle, so it must be the same in every process, which `hash` is not.
        return int.from_bytes(
            blake2b(repr((self._settings.addresses, self.name)).encode(), digest_size=7).digest()
        )

    async def _give_back_async(self, grant: Grant) -> None:
        await grant._end_async(None)

    def _size(self) -> int:
        return self.status().size

    def _acquire_steps(self, slots: int, label: str, timeout: Duration | None) -> Steps[Grant]:
        if _wire.integer_of(slots) < 1:  # On the wire, 0 means one.
            raise InvalidArgument(
                message_about(self.name, f"a permit cannot have {slots} slots; ask for 1 or more")
            )
        grant = yield from Grant._take(self, semaphore_pb2.AcquireRequest(slots=slots), label, timeout)
        if len(grant.slots) != slots:
            yield from grant._end_steps(None)
            raise Incompatible(
                message_about(self.name, "the daemon is too old for several slots; upgrade convened")
            )
        return grant

    def _acquire(self, slots: int, label: str, timeout: Duration | None, quiet: bool) -> Grant | None:
        return _run_timed(self._acquire_steps(slots, label, timeout), quiet)

    async def _acquire_async(self, slots: int, label: str, timeout: Duration | None) -> Grant:
        return await run_async(self._acquire_steps(slots, label, timeout))
