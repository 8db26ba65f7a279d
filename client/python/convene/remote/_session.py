"""Calls that are repeated, safely, until some daemon answers."""

import math
import os
import sys
from contextlib import suppress
from typing import Any

from convene import _core
from convene._errors import Error, TimedOut, Unavailable, message_about
from convene.remote import _wire
from convene.remote._age import age_for
from convene.remote._call import Call, Failed
from convene.remote._connection import Connection
from convene.remote._options import Settings
from convene.remote._rules import (
    ATTEMPT_LIMIT,
    LINK_CHECK,
    MAX_RETRY,
    SETTLED_CONNECTION,
    STOP_GAP,
    TIMEOUT_GRACE,
    boot_time,
)
from convene.remote._steps import Pause, Steps
from convene.remote._stores import Stores

_TICK = 2.0  # How often a blocked call looks whether its process had been stopped.


class Unanswered(Exception):
    """No daemon has settled an attempt, so it may or may not have taken effect."""

    def __init__(self, connection: Connection, error: str, *, connected: bool, refused: bool) -> None:
        super().__init__(error)
        self.connection = connection
        self.connected = connected
        self.refused = refused  # The daemon said that it cannot serve.


class _Suspension:
    """Notices that this process was stopped, or its host suspended, during a blocking call.

    Its connection may have broken at any time meanwhile, and a daemon forgets a request id a minute later.
    """

    def __init__(self) -> None:
        self._awake_at = self._unbroken_since = boot_time()
        self._stopped_at = math.inf  # Reset once a daemon has served the call again.

    def still_blocked(self) -> None:
        if self._note_awake() - self._unbroken_since >= LINK_CHECK:
            self._stopped_at = math.inf

    def may_repeat(self) -> bool:
        self._unbroken_since = self._note_awake()
        return self._awake_at - self._stopped_at < MAX_RETRY

    def _note_awake(self) -> float:
        now = boot_time()
        if now - self._awake_at > STOP_GAP:
            self._stopped_at = min(self._stopped_at, self._awake_at)
            self._unbroken_since = now
        self._awake_at = now
        return now


class _Outage:
    """Paces the attempts of one call while no daemon answers it."""

    def __init__(self, settings: Settings, patience: float) -> None:
        self._addresses = settings.addresses
        self._patience = patience
        self._since = boot_time()
        self._failures = 0
        self._reached = False
        self._pause = 0.005

    def pause_or_give_up(self, subject: str, last: Unanswered) -> Steps[None]:
        self._reached |= last.connected
        self._failures += 1
        if self._failures > len(self._addresses):
            yield Pause(self._pause)
            self._pause = min(2 * self._pause, 0.1)
        # Each daemon is tried once however short the patience, but never so late that a repeat is unsafe.
        all_tried = self._failures >= len(self._addresses)
        if boot_time() - self._since < (self._patience if all_tried else max(self._patience, MAX_RETRY)):
            return
        where = _core.printable(f"{', '.join(self._addresses)} ({last})")
        if self._reached:
            cure = "a change may have taken effect, so look at the status before you repeat one"
            raise Unavailable(message_about(subject, f"no daemon settled the request at {where}; {cure}"))
        cure = last.connection.cure_for(str(last))
        raise Unavailable(message_about(subject, f"cannot connect to a daemon at {where}; {cure}"))


def _send(
    connection: Connection, request: Any, deadline: float, suspension: _Suspension | None
) -> Steps[Any]:
    """Give the response, or a Failed."""
    if _wire.has_field(request, "process_age"):
        with suppress(OSError):  # Without an age, it counts as a party of the last run.
            request.process_age.CopyFrom(_wire.duration_of(age_for(request.name)))
    call = Call()
    try:
        connection.send(call, request, deadline)
        while call.outcome is None and (left := deadline - boot_time()) > 0:
            yield Pause(min(left, _TICK), call)
            if suspension is not None:
                suspension.still_blocked()
        return call.result()
    finally:
        connection.release(call)


class Session:
    """The connections of all handles with the same settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._connections = [Connection(address, settings) for address in settings.addresses]
        self._stores = Stores(self._connections)
        self._current = 0

    def attempt(
        self, request: Any, subject: str, limit: float, suspension: _Suspension | None = None
    ) -> Steps[Any]:
        """Send a request once. Return the response, or raise the daemon's refusal or Unanswered."""
        deadline = boot_time() + limit
        was_current = self._current
        index, result = yield from self._stores.choose(was_current, deadline)
        connection = self._connections[index]
        sent = result is None
        if sent:
            result = yield from _send(connection, request, deadline, suspension)
        answered = _wire.is_answer(result)
        if self._current == was_current:
            self._current = index if answered else (index + 1) % len(self._connections)
        if not isinstance(result, Failed):
            return result
        refusal = _wire.refusal_of(result, subject)
        if answered and refusal is not None:
            raise refusal
        error, broken = result.message, result.is_broken_link()
        connected = sent and not (
            broken and any(word in error.lower() for word in ("to connect", "dns", "resolv"))
        )
        if not connected and len(self._connections) == 1:
            connection.check_permission()
        raise Unanswered(connection, error, connected=connected, refused=refusal is not None)

    def call(self, request: Any, subject: str, patience: float = 0) -> Steps[Any]:
        """Make a call that does not block. Keep trying for `retry_for`, or `patience` if that is longer."""
        outage = _Outage(self.settings, max(patience, self.settings.retry_for))
        while True:
            try:
                return (yield from self.attempt(request, subject, ATTEMPT_LIMIT))
            except Unanswered as unanswered:
                last = unanswered
            yield from outage.pause_or_give_up(subject, last)

    def call_briefly(self, request: Any, subject: str) -> Steps[Any]:
        """Make a call that may neither wait nor take long. Return None unless it succeeds."""
        if _wire.has_field(request, "timeout"):
            _wire.set_timeout(request, 0)
        deadline = boot_time() + TIMEOUT_GRACE
        while (left := deadline - boot_time()) > 0:
            try:
                return (yield from self.attempt(request, subject, left))
            except Error:
                break
            except Unanswered:
                pass
            yield Pause(0.05)
        return None

    def block(self, request: Any, subject: str, deadline: float) -> Steps[Any]:
        """Make a call that blocks until `deadline`, which each attempt sends as the request's timeout."""
        give_up_at = max(deadline, boot_time()) + TIMEOUT_GRACE
        retry_for = self.settings.retry_for
        outage = _Outage(self.settings, retry_for)
        suspension = _Suspension()
        daemons, late_failures = len(self._connections), 0
        while True:
            began = boot_time()
            _wire.set_timeout(request, deadline - began)
            # A silent daemon may not use up the time for another.
            limit = max(give_up_at - began, TIMEOUT_GRACE if daemons > 1 else 0)
            try:
                return (yield from self.attempt(request, subject, limit, suspension))
            except Unanswered as unanswered:
                last = unanswered
            late_failures += boot_time() >= give_up_at
            if late_failures == daemons:
                # Only a daemon can say that there was no room for a lease, and that nothing was taken.
                error = Unavailable if _wire.has_field(request, "ttl") else TimedOut
                cause = f"no daemon answered by the timeout ({_core.printable(str(last))})"
                raise error(message_about(subject, f"{cause}; check convened and the link to it"))
            # A new outage begins if the connection broke, or the call had been served. A daemon that keeps
            # saying that it cannot serve is no better than none.
            lasted = boot_time() - began
            if last.connected and lasted >= (
                max(retry_for, LINK_CHECK) if last.refused else SETTLED_CONNECTION
            ):
                outage = _Outage(self.settings, retry_for)
            yield from outage.pause_or_give_up(subject, last)
            if not suspension.may_repeat() and _wire.has_field(request, "request_id"):
                cause = (
                    "this process was stopped for too long to resume its wait, and may have missed its end"
                )
                raise Unavailable(message_about(subject, f"{cause}; check the status, or wait again"))


class _State:
    """The sessions of this process. They are kept for its whole life, so a forked child destroys none."""

    def __init__(self) -> None:
        self.sessions: dict[Settings, Session] = {}
        self.process: int | None = None  # Who has used gRPC.


_state = _State()


def in_forked_child() -> bool:
    """Tell whether an ancestor of this process had used gRPC before it forked."""
    return _state.process not in (None, os.getpid())


def session_for(settings: Settings, subject: str) -> Session:
    """Give the session with these settings, or say at once that this is a forked child."""
    if in_forked_child():
        cause = "gRPC does not work in a forked child of a process that has used it"
        cure = "use the start method 'spawn' or 'forkserver', or fork before the first remote call"
        raise Unavailable(message_about(subject, f"{cause}; {cure}"))
    if sys.is_finalizing():
        raise Unavailable(
            message_about(subject, "the interpreter has stopped gRPC's threads; call before it exits")
        )
    _state.process = os.getpid()
    return _state.sessions.get(settings) or _state.sessions.setdefault(settings, Session(settings))
