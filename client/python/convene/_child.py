"""The child of `spawn`, which begins and ends as one of multiprocessing does."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from multiprocessing import util
from multiprocessing.process import BaseProcess
from typing import Any

from convene import _api, _core

# The native half of `signal`, whose enums would cost each child half a millisecond.
_signal = importlib.import_module("_signal")


def _flush_streams() -> None:
    """Flush the standard streams, or raise OSError."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError):  # It is missing or closed.
            stream.flush()


@cache
def _lifeline(process: int) -> tuple[int, int]:
    """Give the pipe whose end tells `multiprocessing.parent_process()` that this process has ended."""
    return os.pipe()


def prepare(
    function: Callable[..., object], args: tuple[object, ...], label: str
) -> Callable[[], str | None]:
    """Do the parent's part, and give what the child is to call."""
    with suppress(OSError):
        _flush_streams()
    parent, blocked = os.getpid(), _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    parent_end, own_end = _lifeline(parent)

    def begin() -> str | None:
        os.close(own_end)
        _leave_parent()
        return _Child(partial(_api.run_to_end, function, *args), label, parent, blocked).live(parent_end)

    return begin


def _leave_parent() -> None:
    """Undo what would act for the parent."""
    _signal.set_wakeup_fd(-1)
    for number in range(1, _signal.NSIG):
        if number != _signal.SIGINT and callable(_signal.getsignal(number)):
            _signal.signal(number, _signal.SIG_DFL)
    if _serves_event_loop(_signal.getsignal(_signal.SIGINT)):
        _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    _lifeline.cache_clear()
    atexit._clear()
    # Before Python 3.12.8, the child of an executor's thread would try to join itself at its end.
    if executors := sys.modules.get("concurrent.futures.thread"):
        executors._threads_queues.clear()
    if gevent := sys.modules.get("gevent"):
        gevent.reinit()


class _Child(BaseProcess):
    _start_method = None
    _bootstrap: Callable[[int], int]

    def __init__(self, work: Callable[[], None], label: str, parent: int, blocked: Iterable[int]) -> None:
        super().__init__(name=label or f"Process-{os.getpid()}", daemon=False)
        self._parent_pid = parent
        self._work = work
        self._blocked = blocked
        self._failure: str | None = None

    def live(self, parent_end: int) -> str | None:
        """Run the function, join the threads and flush the queues. Return why it failed, if it did."""
        clean_up: Any = util._exit_function  # type: ignore[attr-defined]
        atexit.register(clean_up)  # Since Python 3.12.4, `_bootstrap` leaves that to `atexit`.
        try:
            try:
                code = self._bootstrap(parent_end)
            finally:
                atexit._run_exitfuncs()
            _flush_streams()
        except BaseException as error:
            return self._failure or _api.reason_of(error)
        return self._failure or (f"it exited with code {code}" if code else None)

    def run(self) -> None:
        lost_changes = _core.lost_changes()
        try:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, self._blocked)
            self._work()
        except SystemExit as leaving:
            traceback.clear_frames(leaving.__traceback__)  # Drops the guards that have no `with` block.
            if leaving.code not in (None, 0):
                self._failure = _api.reason_of(leaving)
            elif _core.lost_changes() != lost_changes:
                self._failure = "sys.exit() rolled back its change to a Shared; leave the guard's block first"
            raise
        except BaseException as error:
            self._failure = _api.reason_of(error)
            raise


def _serves_event_loop(handler: Any) -> bool:
    """Tell whether a signal's handler only passes it to a loop, which does not run in the child."""
    module = getattr(getattr(handler, "func", handler), "__module__", None) or ""
    return module.partition(".")[0] in ("asyncio", "uvloop")
