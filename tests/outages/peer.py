"""The Python client of the outage scenarios. fixture.hpp says what it does."""

import os
import signal
import sys

import convene
from convene import remote

EXIT_CODES: dict[type[BaseException], int] = {
    convene.InvalidArgument: 2,
    convene.Unavailable: 4,
    convene.LeaseExpired: 4,
    convene.TimedOut: 124,
    KeyboardInterrupt: 130,
}


def act(verb: str, name: str, timeout: int, options: remote.Options, gate: str) -> None:
    if verb == "wait":
        remote.WaitGroup.open(name, **options).wait(timeout)
        return
    with (
        remote.WaitGroup.open(name, **options).claim(timeout=timeout)
        if verb == "run"
        else remote.Semaphore.open_or_create(name, **options).acquire(timeout=timeout)
    ) as holder:
        print("holding", flush=True)
        while not os.path.exists(gate) and not holder.lost.wait(0.01):
            pass


signal.signal(signal.SIGINT, signal.default_int_handler)
verb, name, timeout, ttl, retry_for, gate, *within = sys.argv[1:]
options: remote.Options = {"ttl": int(ttl), "retry_for": int(retry_for)}
options["reconnect_within"] = int(within[0]) if within else None
try:
    act(verb, name, int(timeout), options, gate)
except tuple(EXIT_CODES) as error:
    print(error, file=sys.stderr)
    sys.exit(EXIT_CODES[type(error)])
