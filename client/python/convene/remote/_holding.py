"""Taking and ending a lease."""

from __future__ import annotations

import math
import threading
from contextlib import suppress
from typing import Any, ClassVar, Self

from convene import _api, _core
from convene._api import Duration
from convene._errors import Error, LeaseExpired, TimedOut, Unavailable, message_about
from convene.remote import _wire
from convene.remote._leases import Lease, renewer_for
from convene.remote._objects import Handle
from convene.remote._rules import RECEIPT_LIFE, boot_time
from convene.remote._session import Session, in_forked_child
from convene.remote._steps import Steps, run, run_async, shielded
from convene.v1.wait_group_pb2 import FinishRequest, RenewRequest


class Holding(_api.Holding):
    """Something that is held under a lease."""

    _noun: ClassVar[str]
    _consequence: ClassVar[str]  # Of a lost lease.
    _handle: Handle

    def __init__(self, handle: Handle, label: str, granted: Any, lease: Lease) -> None:
        self._handle, self._label = handle, label
        self._granted = granted
        self._lease = lease
        self._renewer = renewer_for(handle._session())
        self._ended = threading.Lock()  # Taken once, by whoever ends it.
        self._renewer.hold(self._lease, self, f"the {self._noun} was dropped without an end")

    @property
    def lost(self) -> threading.Event:
        """Is set when the daemon says that the lease is lost, or cannot be reached for a ttl."""
        return self._lease.lost

    @classmethod
    def _take(cls, handle: Handle, request: Any, label: str, timeout: Duration | None) -> Steps[Self]:
        """Ask for a lease. Wait for room until the timeout."""
        session, name = handle._session(), handle.name
        request.name = name
        request.label = _wire.text_of(label, "a label")
        request.ttl.CopyFrom(_wire.duration_of(session.settings.ttl))
        request.request_id = _wire.new_request_id()
        sent = boot_time()
        deadline = sent + _core.seconds(timeout)
        lease = None
        try:
            granted = yield from _await_grant(session, request, deadline)
            # After a slow answer, nobody knows how much of the lease is left.
            if boot_time() - sent > _wire.seconds_of(granted.ttl) / 6:
                sent = boot_time()
                if (yield from session.call(RenewRequest(leases=[granted.lease]), name)).expired:
                    raise cls._lease_lost(name)
            lease = Lease(granted.lease, _wire.seconds_of(granted.ttl), sent)
            if not _wire.has_field(granted, "slot"):  # A permit always lasts its ttl.
                yield from renewer_for(session).attach(lease)
            return cls(handle, label, granted, lease)
        except (Error, GeneratorExit):
            raise
        except BaseException:
            yield from shielded(_give_back(session, request))
            if lease is not None:
                renewer_for(session).drop(lease)
            raise

    @classmethod
    def _lease_lost(cls, name: str) -> LeaseExpired:
        cause = f"the {cls._noun}'s lease was lost, {cls._consequence}"
        return LeaseExpired(message_about(name, f"{cause}; start again, or use a longer ttl"))

    def _check_lease(self) -> None:
        """Raise if the lease is lost. Ask the daemon if the renewer, stopped or starved, cannot tell yet."""
        name, lease = self._handle.name, self._lease
        if not (self.lost.is_set() or self._ended.locked()) and boot_time() >= lease.after(1):
            answer = run(self._handle._session().call_briefly(RenewRequest(leases=[lease.token]), name))
            if answer is None or answer.expired:
                self._renewer.lose(lease)
        if self.lost.is_set():
            raise self._lease_lost(name)

    def _request_to_end(self, failure: str | None) -> Any:
        error = "" if failure is None else _wire.text_of(failure, "a reason") or "no reason was given"
        return FinishRequest(lease=self._lease.token, error=error)

    def _end_steps(self, failure: str | None) -> Steps[None]:
        if not self._ended.acquire(blocking=False) or in_forked_child():
            return
        self._lease.holder = None
        name = self._handle.name
        # A holder that was told to stop may have cut its work short, so it may not succeed.
        if self.lost.is_set():
            raise self._lease_lost(name)
        try:
            yield from self._tell_end(failure)
        except (Error, GeneratorExit):
            raise
        except BaseException:
            # Finished work must not turn into a death.
            yield from shielded(self._tell_end(failure))
            raise

    def _tell_end(self, failure: str | None) -> Steps[None]:
        name = self._handle.name
        self._lease.ending = True
        began = boot_time()
        try:
            # An outage shorter than the lease is not a death, whatever `retry_for` says.
            yield from self._handle._session().call(self._request_to_end(failure), name, self._lease.ttl)
        except LeaseExpired:
            if boot_time() - began <= RECEIPT_LIFE:
                raise
            cause = "no daemon answered for over 60 s, so ending the lease may have taken effect"
            raise Unavailable(message_about(name, f"{cause}; see the status")) from None
        finally:
            self._renewer.drop(self._lease)

    def _end(self, failure: str | None) -> None:
        run(self._end_steps(failure))

    async def _end_async(self, failure: str | None) -> None:
        await run_async(self._end_steps(failure))


def _await_grant(session: Session, request: Any, deadline: float) -> Steps[Any]:
    # A plain call serves a try. It also serves an endless wait that finds room, as most do, and is quicker
    # to give up on a silent daemon.
    _wire.set_timeout(request, 0)
    if deadline <= boot_time():
        return (yield from session.call(request, request.name))
    if deadline == math.inf:
        with suppress(TimedOut):
            return (yield from session.call(request, request.name))
    return (yield from session.block(request, request.name, deadline))


def _give_back(session: Session, request: Any) -> Steps[None]:
    """End a lease whose grant crossed an interruption. One repeat that does not wait finds that out."""
    granted = yield from session.call_briefly(request, request.name)
    if granted is not None:
        finish = FinishRequest(lease=granted.lease, error="it was interrupted as it began")
        yield from session.call_briefly(finish, request.name)
