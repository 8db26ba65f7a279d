"""One attempt at a call, as the thread that waits for it sees it."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import grpc


class Failed(NamedTuple):
    """The status of a call that did not succeed."""

    code: grpc.StatusCode
    message: str
    details: bytes

    def is_broken_link(self) -> bool:
        """Tell whether it comes from gRPC, which has no connection, and not from a daemon."""
        return self.code == grpc.StatusCode.UNAVAILABLE and not self.details


class Call:
    """Passes an outcome from gRPC's threads to a caller, whom Ctrl-C may interrupt at any point."""

    def __init__(self) -> None:
        self.outcome: Any = None  # The response, a Failed, or an exception to raise.
        self.on_end: Callable[[], None] | None = None
        self.has_headers = False  # Known only for Attach, which then also runs `on_end`.
        self._running = threading.Lock()
        self._running.acquire()

    def end(self, outcome: object) -> None:
        """Set the outcome, once, and wake the caller."""
        self.outcome = outcome
        self._running.release()
        if self.on_end is not None:
            self.on_end()

    def await_headers(self, stream: Any) -> None:
        """Block until the daemon has sent its headers or the call has failed, and wake the caller."""
        stream.initial_metadata()
        self.has_headers = True
        if self.on_end is not None:
            self.on_end()

    def result(self) -> Any:
        """Give the response or a Failed. A call that has not ended has missed its deadline."""
        outcome = self.outcome
        if isinstance(outcome, Exception):
            raise outcome
        return (
            Failed(grpc.StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded", b"")
            if outcome is None
            else outcome
        )

    def wait(self, seconds: float) -> None:
        """Block until the call has ended, or for so long."""
        if self.outcome is None:
            self._running.acquire(timeout=seconds)
