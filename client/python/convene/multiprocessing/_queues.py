"""The standard queues are a Queue of pickles. `put` writes straight into it, with no feeder thread."""

import copyreg
import ctypes
import os
import pickle
from collections import deque
from multiprocessing import queues
from multiprocessing.reduction import ForkingPickler
from operator import length_hint
from queue import Empty, Full
from typing import Any

from convene import _core, _queue
from convene._cond import Cond
from convene._shared import Shared

_PLAIN = frozenset((bytes, str, int, float, type(None)))
_LARGE = 64 << 10


class _Parts(list[bytes]):
    """A file that keeps what is written. A buffer that grew and shrank would cost new pages for each item."""

    write = list.append


def dumps(value: object, suffix: bytes = b"") -> bytes:
    """Pickle as ForkingPickler does, in half its time. Unpickling ignores the suffix."""
    if type(value) in _PLAIN and length_hint(value) < _LARGE:
        return pickle.dumps(value) + suffix
    pickler = pickle.Pickler(parts := _Parts())
    pickler.dispatch_table = copyreg.dispatch_table | ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    pickler.dump(value)
    return b"".join([*parts, suffix])


def growing_queue(attempts: int = _core.max_attempts) -> _queue.Queue:
    """Make a Queue that only the tmpfs limits. By default, no number of deaths makes an item fail."""
    return _queue.Queue.create("", _core.max_capacity, attempts)


class MadeOfHandles:
    """Pickles as its attributes, among which are handles. Those that begin with `_own` stay behind."""

    def __getstate__(self) -> Any:
        return {name: value for name, value in vars(self).items() if not name.startswith("_own")}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)


class Queue(MadeOfHandles, queues.Queue):  # type: ignore[type-arg]
    """Whatever `put` has returned for is delivered, whoever is killed."""

    # An item is held while it is unpickled. If that kills its reader, it must not kill them all.
    _attempts = 2
    _closed_error: type[Exception] = ValueError
    _own_closer = 0  # The process that has closed this handle.

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        self._items, self._maxsize = growing_queue(self._attempts), max(maxsize, 0)
        if self._maxsize:  # Producers count and put under the lock of this Shared, whose value is unused.
            self._entrance, self._room = Shared.create("", ctypes.c_bool), Cond.create()

    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        items, data = self._open(), dumps(obj)
        if not self._maxsize:
            items._put(data, None, False)
            return
        with self._entrance.lock() as guard:
            if not self._room._wait(guard, lambda: not self.full(), None, timeout if block else 0):
                raise Full
            items._put(data, None, False)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        return self._take(block, timeout)._unpickled_and_done

    def _take(self, block: bool, timeout: float | None) -> _core.Item:
        """Take the next item. No call may follow until it is read, or Ctrl-C there would leave it held."""
        item = self._open()._take_waiting("", timeout if block else 0)
        if item is None:
            raise Empty
        if self._maxsize:
            try:
                with self._entrance.lock():
                    self._room.signal()
            except BaseException:
                item.retry()
                raise
        return item

    def qsize(self) -> int:
        return self._items._waiting()

    def empty(self) -> bool:
        return self._items._waiting() == 0

    def full(self) -> bool:
        return 0 < self._maxsize <= self._items._waiting()

    def close(self) -> None:
        self._own_closer = os.getpid()

    def _open(self) -> _queue.Queue:
        if self._own_closer and self._own_closer == os.getpid():
            raise self._closed_error(f"Queue {self!r} is closed")
        return self._items

    def join_thread(self) -> None:
        """Do nothing, since nothing is buffered."""

    cancel_join_thread = join_thread


class JoinableQueue(Queue, queues.JoinableQueue):  # type: ignore[type-arg]
    """A process holds each item from `get` to `task_done`. If it dies, `join` raises TaskFailed."""

    _attempts = 1

    def _held(self) -> Any:
        """Give the items that this process holds. A forked child starts with none."""
        return vars(self).setdefault(f"_own_items_{os.getpid()}", deque())

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        held, item = self._held(), self._take(block, timeout)
        try:
            value = item._unpickled
        except Exception:
            held.append(item)
            raise
        held += [item]  # Unlike `append`, this lets no signal handler run before the return.
        return value

    def task_done(self) -> None:
        if not (held := self._held()):
            raise ValueError("task_done() called too many times in this process")
        held.popleft()._end(None)

    def join(self) -> None:
        self._items.wait(fail_fast=True)


class SimpleQueue(Queue, queues.SimpleQueue):  # type: ignore[type-arg]
    """A Queue with the errors of a pipe."""

    _closed_error = OSError
