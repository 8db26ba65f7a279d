"""A process that renews its parent's leases, so that a long call that holds the GIL loses none.

The parent writes a line for each lease that it takes or ends. The standby renews only while the parent
runs, so a stopped or dead one loses its leases as it would without it. It ends when the parent
ends or calls exec.
"""

import json
import math
import os
import select
import socket
import subprocess
import sys
from contextlib import suppress

from convene._errors import Error
from convene.remote._options import Settings
from convene.remote._rules import ATTEMPT_LIMIT, boot_time
from convene.remote._session import Session, Unanswered
from convene.remote._steps import run
from convene.v1.object_pb2 import MAX_LEASES_PER_RENEW
from convene.v1.wait_group_pb2 import RenewRequest

# It forks once more, so that `os.wait` in the parent does not wait for it. It imports gRPC only when the
# first lease has been held for a moment, which spares short programs the cost.
_PROGRAM = """# convene: renews leases
import os, select, sys
if os.fork():
    os._exit(0)
hang_up = select.poll()
hang_up.register(0, select.POLLHUP)
if not hang_up.poll(float(sys.argv[1])):
    sys.path[:] = sys.argv[5:]
    from convene.remote._standby import serve
    serve(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
"""


class Standby:
    """The parent's end. Where no process can be started, as in a frozen application, it does nothing."""

    def __init__(self, settings: Settings) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(ATTEMPT_LIMIT)
        with (
            theirs,
            suppress(OSError),
            open("/proc/self/stat", "rb") as stat,
            open("/proc/self/maps", "rb") as maps,
        ):
            if os.path.basename(sys.executable or "").startswith("python"):
                delay_ms = 1000 * min(settings.ttl / 20, 0.5)
                arguments = [delay_ms, stat.fileno(), maps.fileno(), json.dumps(settings), *sys.path]
                subprocess.run(
                    [sys.executable, "-P", "-c", _PROGRAM, *map(str, arguments)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[stat.fileno(), maps.fileno()],
                    start_new_session=True,
                )

    def hold(self, token: str, ttl: float) -> None:
        """Have the lease renewed from now on."""
        self._send(token, ttl)

    def drop(self, token: str) -> None:
        """Have the lease renewed no more."""
        self._send(token, 0)

    def close(self) -> None:
        """End the process."""
        self._socket.close()

    def _send(self, token: str, ttl: float) -> None:
        try:
            self._socket.sendall(json.dumps([token, ttl]).encode() + b"\n", socket.MSG_NOSIGNAL)
        except OSError:
            self.close()  # It is gone or stuck, and the parent's own thread goes on alone.


def _state_of_parent(stat: int, maps: int) -> bytes:
    try:
        # An open `maps` shows the memory that the process had then. An exec empties it, as a death does.
        if not os.pread(maps, 1, 0):
            return b"X"
        return os.pread(stat, 4096, 0).rpartition(b")")[2].split()[0]
    except ProcessLookupError:
        return b"X"


def serve(stat: int, maps: int, settings: str) -> None:
    """Be the standby. `stat` and `maps` are descriptors of those files in the parent's /proc/PID."""
    session = Session(Settings(*json.loads(settings)))
    held: dict[str, float] = {}
    unread = b""
    renewed_at = -math.inf
    # A child that the parent forked may keep the socket open, so its end is not the only sign.
    while (state := _state_of_parent(stat, maps)) not in (b"X", b"Z"):
        interval = min(held.values(), default=math.inf) / 4
        wait = min(max(renewed_at + interval - boot_time(), 0), 1) if held else 1
        if wait == 0:
            renewed_at = boot_time()
            if state not in (b"T", b"t"):
                _renew(session, list(held), min(interval, ATTEMPT_LIMIT))
        if select.select([0], [], [], wait)[0]:
            if not (received := os.read(0, 1 << 20)):
                return
            *lines, unread = (unread + received).split(b"\n")
            for token, ttl in map(json.loads, lines):
                held[token] = ttl
                if not ttl:
                    del held[token]


def _renew(session: Session, tokens: list[str], limit: float) -> None:
    with suppress(Error, Unanswered):
        for first in range(0, len(tokens), MAX_LEASES_PER_RENEW):
            run(session.attempt(RenewRequest(leases=tokens[first : first + MAX_LEASES_PER_RENEW]), "", limit))
