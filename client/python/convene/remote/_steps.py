"""Lets each call be written once, for threads and for asyncio.

A call is a generator that yields whenever it must wait. `run` blocks the thread for that, and `run_async`
awaits it. Ctrl-C or a cancellation is raised inside the generator, which may yield again to clean up.
"""

import asyncio
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import grpc

T = TypeVar("T")


class Pause(NamedTuple):
    """Wait so many seconds, or until `call` has ended if that is sooner."""

    seconds: float
    call: "grpc.Future[Any] | None" = None


Steps = Generator[Pause, None, T]

exiting = threading.Event()
"""Is set when the interpreter's exit ends the leases, which may fail the waits of its own daemon threads."""


def run(steps: Steps[T]) -> T:
    """Run a call to its end on this thread."""
    interruption: BaseException | None = None
    while True:
        try:
            seconds, call = next(steps) if interruption is None else steps.throw(interruption)
        except StopIteration as end:
            result: T = end.value
            return result
        except Exception:
            if exiting.is_set() and threading.current_thread().daemon:
                raise SystemExit from None  # Ends the thread without a traceback.
            raise
        finally:
            interruption = None
        try:
            if call is None:
                time.sleep(seconds)
            else:
                with suppress(grpc.FutureTimeoutError, grpc.FutureCancelledError):
                    call.exception(seconds)
        except BaseException as error:
            interruption = error


async def run_async(steps: Steps[T]) -> T:
    """Run a call to its end in the event loop. gRPC has one thread for all calls of a connection."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(ended.set)

    watched = None
    cancellation: BaseException | None = None
    while True:
        try:
            seconds, call = next(steps) if cancellation is None else steps.throw(cancellation)
        except StopIteration as end:
            result: T = end.value
            return result
        finally:
            cancellation = None
        if call is not None and call is not watched:
            watched = call
            call.add_done_callback(wake)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while call is None or not call.done():
                        await ended.wait()
                        ended.clear()
        except asyncio.CancelledError as error:
            cancellation = error
