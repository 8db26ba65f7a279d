"""Keeps the leases of this process alive."""

from __future__ import annotations

import atexit
import math
import threading
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import sleep

from convene._errors import Error, LeaseExpired
from convene.remote._call import Call
from convene.remote._rules import ATTEMPT_LIMIT, RENEW_PAUSE, TIMEOUT_GRACE, boot_time
from convene.remote._session import Session, Unanswered, in_forked_child
from convene.remote._standby import Standby
from convene.remote._steps import Steps, await_end, exiting, run
from convene.remote._wire import duration_of
from convene.v1.object_pb2 import MAX_LEASES_PER_RENEW
from convene.v1.wait_group_pb2 import AttachRequest, FinishRequest, RenewRequest

_IDLE_LIFE = 30.0  # Spares a program that runs one task after another a new thread and standby for each.
_LONGEST_SLEEP = 0.5  # A sleep stands still while the host is suspended, and a lease does not.


class _Holder(weakref.ref[object]):
    """Puts itself among the chores when the holder is dropped. A `__del__` would swallow Ctrl-C."""

    chore: Callable[[], object]

    def __call__(self) -> None:
        self.chore()


class Lease:
    """What the daemon has granted. `confirmed` is when the last request that it confirmed was sent."""

    def __init__(self, token: str, ttl: float, confirmed: float) -> None:
        self.token = token
        self.ttl = ttl
        self.confirmed = confirmed
        self.lost = threading.Event()
        self.ending = False  # Its holder is ending it, so its disappearance is no loss.
        self.doubted = False  # A renewal has failed since `confirmed`.
        self.holder: _Holder | None = None
        self.released = False  # It is no longer renewed.
        self.on_release: Callable[[], object] = lambda: None

    def after(self, share: float) -> float:
        """Give the time at which this share of the ttl has passed."""
        return self.confirmed + share * self.ttl


class Renewer:
    """A thread that renews all leases of a session together, three times in each ttl.

    The thread needs the GIL, so a Standby process renews them too. After the thread has been starved, it
    therefore asks the daemon before it calls a lease lost.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._held: dict[str, Lease] = {}
        self._standby: Standby | None = None  # Set while the thread runs.
        self._wake_at = math.inf
        self._chores: SimpleQueue[Callable[[], object] | None] = SimpleQueue()  # None only wakes the thread.

    def hold(self, lease: Lease, holder: object, reason: str) -> None:
        """Renew the lease from now on, and end it with this reason if its holder is dropped."""
        with self._lock:
            if self._standby is None:
                standby = Standby(self._session.settings)
                threading.Thread(
                    target=self._run, args=(standby,), name="convene leases", daemon=True
                ).start()
                self._standby = standby
            lease.holder = _Holder(holder, self._chores.put)
            lease.holder.chore = partial(self._abandon, lease, reason)
            self._held[lease.token] = lease
            self._standby.hold(lease.token, lease.ttl)
            if lease.after(1 / 3) < self._wake_at:
                self._chores.put(None)

    def drop(self, lease: Lease) -> None:
        """Renew the lease no more."""
        lease.released = True
        lease.on_release()
        with self._lock:
            if self._held.pop(lease.token, None) and self._standby is not None:
                self._standby.drop(lease.token)

    def attach(self, lease: Lease) -> Steps[None]:
        """With `reconnect_within`, keep a call of Attach open until the lease is released.

        End once it is attached. Otherwise a holder that dies at once would be missed only after its ttl.
        """
        if (within := self._session.settings.reconnect_within) is not None:
            request = AttachRequest(lease=lease.token, reconnect_within=duration_of(within))
            settled = Call()  # Ends when the first attempt has taken effect or failed.
            threading.Thread(
                target=self._stay_attached, args=(lease, request, settled), name="convene attach", daemon=True
            ).start()
            yield from await_end(settled, TIMEOUT_GRACE)

    def _stay_attached(self, lease: Lease, request: AttachRequest, settled: Call) -> None:
        wakes: SimpleQueue[None] = SimpleQueue()
        lease.on_release = wake = partial(wakes.put, None)
        while not lease.released:
            request.attempt += 1
            began = boot_time()
            try:
                # Not by `run`, which no other thread can interrupt. Closing the steps cancels the call.
                with closing(self._session.attempt(request, "", math.inf)) as steps:
                    for seconds, call in steps:
                        if call is not None:
                            call.on_end = wake
                            if call.has_headers and settled.outcome is None:
                                settled.end(True)
                        if not lease.released and (call is None or call.outcome is None):
                            with suppress(Empty):
                                wakes.get(timeout=seconds)
                        if lease.released:
                            return
            except Unanswered:
                sleep(max(began + RENEW_PAUSE - boot_time(), 0))
            except LeaseExpired:
                self.lose(lease)
            except Error:
                return  # The lease lasts its ttl.

    def abandon_all(self, reason: str) -> None:
        """End every lease as a failure, as far as a daemon answers."""
        with self._lock:
            held = [lease for lease in self._held.values() if not lease.ending]
        for lease in held:
            if not self._abandon(lease, reason):
                break

    def _abandon(self, lease: Lease, reason: str) -> bool:
        """Make one attempt. If nobody answers, the lease runs out."""
        self.lose(lease)
        try:
            run(self._session.attempt(FinishRequest(lease=lease.token, error=reason), "", TIMEOUT_GRACE))
        except (Error, Unanswered) as error:
            return isinstance(error, Error)
        return True

    def lose(self, lease: Lease) -> None:
        """Give the lease up, and tell its holder."""
        self.drop(lease)
        if not lease.ending:
            lease.lost.set()

    def _run(self, standby: Standby) -> None:
        busy_at = boot_time()
        while True:
            with self._lock:
                now = boot_time()
                held = list(self._held.values())
                busy_at = now if held else busy_at
                if now >= busy_at + _IDLE_LIFE:
                    self._standby = None
                    break
                self._wake_at = min((lease.after(1 / 3) for lease in held), default=busy_at + _IDLE_LIFE)
            if now >= self._wake_at:
                self._renew(held, now)
                continue
            with suppress(Empty):
                if chore := self._chores.get(timeout=min(self._wake_at - now, _LONGEST_SLEEP)):
                    chore()
        standby.close()

    def _renew(self, held: list[Lease], now: float) -> None:
        if overdue := [lease for lease in held if lease.doubted and now >= lease.after(1)]:
            for lease in overdue:
                self.lose(lease)
            return
        # Those that are half due come along, so that all fall into step.
        batch = {lease.token: lease for lease in held if now >= lease.after(1 / 6)}
        tokens = list(batch)[:MAX_LEASES_PER_RENEW]
        # An attempt may not keep the thread past any lease's end, nor use up the time for another address.
        share = 1 / 4 if len(self._session.settings.addresses) > 1 else 1
        limit = min(
            ATTEMPT_LIMIT,
            *(share * lease.ttl for lease in held),
            *(lease.after(1) - now for lease in held if lease.after(1) > now),
        )
        try:
            response = run(self._session.attempt(RenewRequest(leases=tokens), "", limit))
        except (Error, Unanswered):
            # An attempt that ended far past its limit was starved, and proves nothing.
            if boot_time() - now < limit + min(lease.ttl for lease in held) / 4:
                for token in tokens:
                    batch[token].doubted = True
            sleep(RENEW_PAUSE)
            return
        for token in tokens:
            batch[token].confirmed, batch[token].doubted = now, False
        for token in response.expired:
            self.lose(batch[token])


_renewers: dict[Session, Renewer] = {}


def renewer_for(session: Session) -> Renewer:
    """Give the session's renewer."""
    return _renewers.get(session) or _renewers.setdefault(session, Renewer(session))


@atexit.register
def _abandon_at_exit() -> None:
    """Tell the waiters now, and not a ttl later."""
    if in_forked_child():
        return
    exiting.set()
    with suppress(RuntimeError):  # Early versions of Python 3.12 let gRPC start no thread by now.
        for renewer in list(_renewers.values()):
            renewer.abandon_all("its process exited without ending it")
