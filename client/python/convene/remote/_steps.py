"""Lets each call be written once, for threads and for asyncio.

A call is a generator that yields whenever it must wait. `run` blocks the thread for that, and `run_async`
awaits it. Ctrl-C or a cancellation is raised only at a `yield`, and more may follow to clean up.
"""

import asyncio
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple, TypeVar

from convene import _core
from convene._blocking import is_under_gevent, sleep
from convene._errors import Error
from convene.remote._call import Call
from convene.remote._rules import TIMEOUT_GRACE, boot_time

T = TypeVar("T")

_SIGNAL_LATENCY = 0.1  # A signal that comes just before a thread blocks does not wake it.


class Pause(NamedTuple):
    """Wait so many seconds. With a `call`, wait at most so long for its end."""

    seconds: float
    call: Call | None = None


Steps = Generator[Pause, None, T]

exiting = threading.Event()
"""Is set when the interpreter's exit ends the leases, which may fail the waits of its own daemon threads."""


def run(steps: Steps[T]) -> T:
    """Run a call to its end on this thread."""
    try:
        return _core.run_steps(steps, _wait)
    except Exception:
        if exiting.is_set() and threading.current_thread().daemon:
            raise SystemExit from None  # Ends the thread without a traceback.
        raise


def _wait(pause: Pause) -> None:
    seconds, call = pause
    if call is None:
        sleep(seconds)
    elif is_under_gevent():
        from gevent.event import Event  # Any thread may set it.

        ended = Event()
        call.on_end = ended.set
        if call.outcome is None:
            ended.wait(seconds)
    else:
        call.wait(min(seconds, _SIGNAL_LATENCY))


def shielded(steps: Steps[object]) -> Steps[None]:
    """Clean up after an interruption on a thread of its own, where the next one cannot reach.

    The caller waits for it only briefly, and hears of no error.
    """
    call = Call()

    def work() -> None:
        with suppress(Error):
            run(steps)
        call.end(True)

    threading.Thread(target=work, name="convene clean-up", daemon=False).start()
    yield from await_end(call, TIMEOUT_GRACE)


def await_end(call: Call, seconds: float) -> Steps[None]:
    """Wait until the call has ended, or for so long."""
    deadline = boot_time() + seconds
    while call.outcome is None and (left := deadline - boot_time()) > 0:
        yield Pause(left, call)


async def run_async(steps: Steps[T]) -> T:
    """Run a call to its end in the event loop."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake() -> None:
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(ended.set)

    cancellation: BaseException | None = None
    while True:
        try:
            seconds, call = next(steps) if cancellation is None else steps.throw(cancellation)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            cancellation = None
        if call is not None:
            call.on_end = wake
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while call is None or call.outcome is None:
                        await ended.wait()
                        ended.clear()
        except asyncio.CancelledError as error:
            cancellation = error
