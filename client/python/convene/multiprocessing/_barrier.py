"""A standard barrier has no members: any threads may meet at it. So it is a Shared count with a Cond.

Each process that has waited runs a task of a WaitGroup until it exits, and the waiters watch that group.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from multiprocessing import current_process, synchronize, util
from typing import Any

from convene import _core
from convene._cond import Cond
from convene._errors import Removed, TaskFailed
from convene._shared import Shared
from convene._wait_group import Task, WaitGroup
from convene.multiprocessing._queues import MadeOfHandles


class _State(ctypes.Structure):
    # Each phase passes or breaks. All from `good_since` on have passed. So have those from `good_begin` to
    # `good_end`, which are kept so that a slow waiter is not told of a later phase's break.
    _names = "phase", "count", "broken", "good_since", "good_begin", "good_end"
    _fields_ = tuple((name, ctypes.c_int64) for name in _names)


def _leave(task: Task) -> None:
    with suppress(Removed):
        task.done()


class Barrier(MadeOfHandles, synchronize.Barrier):
    """It breaks when a process that has waited at it is killed."""

    _own_pid = 0  # The process whose task this handle runs.
    _own_next_look = 0.0
    _own_actor: tuple[int, Any] = 0, None  # The thread that runs the action, and its guard.

    def __init__(
        self,
        parties: int,
        action: Callable[[], object] | None = None,
        timeout: float | None = None,
        *,
        ctx: object = None,
    ) -> None:
        self._parties, self._action, self._timeout = parties, action, timeout
        self._shared, self._ended, self._peers = Shared.create("", _State), Cond.create(), WaitGroup.create()

    def wait(self, timeout: float | None = None) -> int:
        if self._own_pid != os.getpid():
            self._own_pid = os.getpid()
            util.Finalize(self, _leave, (self._peers.start(current_process().name),), exitpriority=0)
        with self._shared.lock() as guard:
            state = guard.value
            phase, index = state.phase, state.count
            try:
                if not state.broken and not self._arrive(guard, state, phase, timeout):
                    self._break(state)
            except BaseException:
                if guard.owns_lock():
                    guard.unlock()  # Commits.
                raise
            if state.good_since <= phase < state.phase or state.good_begin <= phase < state.good_end:
                return int(index)
        raise threading.BrokenBarrierError(*map(str, self._peers.status().failures[:1]))

    def _arrive(self, guard: _core.Guard, state: _State, phase: int, timeout: float | None) -> bool:
        """Return True once the phase has ended, or False if it has to break."""
        state.count += 1
        if state.count < self._parties:
            patience = self._timeout if timeout is None else timeout
            try:
                return self._ended._wait(guard, lambda: state.phase != phase, self._peers, patience)
            except TaskFailed:
                return False
            except BaseException:
                state.count -= state.phase == phase
                raise
        if self._has_lost_a_peer():
            return False
        if self._action:
            try:
                self._own_actor = threading.get_ident(), guard
                self._action()
            except BaseException:
                self._break(state)
                raise
            finally:
                self._own_actor = 0, None
        state.phase, state.count = state.phase + 1, 0
        self._ended.broadcast()
        return True

    def _has_lost_a_peer(self) -> bool:
        if (now := _core.now()) > self._own_next_look:
            self._own_next_look = now + 0.001
            self._peers._status()  # Looks for the dead, which takes system calls.
        return self._peers._failed()

    def _break(self, state: _State) -> None:
        if state.good_since < state.phase:
            state.good_begin, state.good_end = state.good_since, state.phase
        state.phase = state.good_since = state.phase + 1
        state.count, state.broken = 0, True
        self._ended.broadcast()

    def _locked(self) -> Any:
        thread, guard = self._own_actor
        return nullcontext(guard) if thread == threading.get_ident() else self._shared.lock()

    def abort(self) -> None:
        with self._locked() as guard:
            self._break(guard.value)

    def reset(self) -> None:
        with self._locked() as guard:
            self._break(guard.value)
            self._peers.clear_failures()
            guard.value.broken = False

    @property
    def n_waiting(self) -> int:
        with self._locked() as guard:
            return int(guard.value.count)

    @property
    def broken(self) -> bool:
        with self._locked() as guard:
            return bool(guard.value.broken) or self._has_lost_a_peer()
