"""Locks, Condition, Event and semaphores."""

import ctypes
import pickle
from collections.abc import Callable
from multiprocessing import synchronize
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from convene import _api, _core, _local
from convene._cond import Cond
from convene._queue import Queue
from convene._shared import Shared
from convene.multiprocessing._queues import MadeOfHandles, growing_queue

_UNIT = pickle.dumps(True)
_STOCK = 4096  # A semaphore with more units keeps the surplus as a number, until they are needed.


class _OwnSemLock:
    """Answers the standard classes, which ask the `_semlock` inside a lock for its value."""

    _semlock: Any = property(lambda self: self)

    def _is_zero(self) -> bool:
        return not self._semlock._get_value()


class _Lock(_core.StandardLock, _OwnSemLock):
    _recursive: ClassVar[bool]

    def __init__(self, _name: str = "", _directory: bytes = b"", *, ctx: object = None) -> None:
        how = _local.OPEN if _name else _local.CREATE
        super().__init__(_core.Opening(*how, _name, _directory, None, None, None), self._recursive)
        self._directory = _core.locate(_directory)

    def __reduce__(self) -> tuple[Any, ...]:
        _local.outlive_start(self)
        return type(self), (self._name(), self._directory)

    def repair(self, mend: Callable[[], object] = lambda: None) -> bool:
        """If a holder has died, call `mend` under the lock, make that usable again and return True."""
        _api.check_callable(mend)
        return not self._is_mine() and self._repair(lambda: _api.run_to_end(mend))

    def _get_value(self) -> int:
        status = self._status()
        return 0 if status.holders or status.failures else 1


class Lock(_Lock, synchronize.Lock):
    """A Mutex. After its holder's death, acquiring raises OwnerDied until `repair`."""

    _recursive = False


class RLock(_Lock, synchronize.RLock):
    """A Lock that its thread may acquire again."""

    _recursive = True


class _MethodOfLock(property):
    """Gives a Condition its lock's own method, which is native and so safe from Ctrl-C."""

    def __init__(self, name: str) -> None:
        super().__init__(attrgetter(f"_lock.{name}"))

    def __call__(self, condition: object, /, *args: object, **keywords: object) -> object:
        """Serve a call through the class, such as that of `ExitStack`."""
        return self.__get__(condition)(*args, **keywords)


class Condition(MadeOfHandles, synchronize.Condition):
    """A Cond with its lock. After a holder's death, acquiring and waiting raise OwnerDied until `repair`."""

    def __init__(self, lock: Lock | RLock | None = None, *, ctx: object = None) -> None:
        self._lock, self._cond = lock or RLock(), Cond.create()
        if not isinstance(self._lock, _Lock):
            raise TypeError(f"a Condition needs a lock of convene.multiprocessing, not {lock!r}")

    def __repr__(self) -> str:
        return f"<Condition({self._lock}, {self._cond.waiters()})>"

    __enter__: Any = _MethodOfLock("__enter__")
    __exit__: Any = _MethodOfLock("__exit__")
    acquire: Any = _MethodOfLock("acquire")
    release: Any = _MethodOfLock("release")
    repair: Any = _MethodOfLock("repair")

    def wait(self, timeout: float | None = None) -> bool:
        return self._lock._wait_on(self._cond, timeout)

    def notify(self, n: int = 1) -> None:
        assert self._lock._is_mine(), "lock is not owned"
        for _ in range(n if n <= 1 else min(n, self._cond.waiters())):
            self._cond.signal()

    def notify_all(self) -> None:
        assert self._lock._is_mine(), "lock is not owned"
        self._cond.broadcast()


class Event(MadeOfHandles, synchronize.Event):
    """A Shared with a Cond. A waiter misses no short pulse, and a signal handler may call any method."""

    def __init__(self, *, ctx: object = None) -> None:
        self._changes, self._changed = Shared.create("", ctypes.c_uint64), Cond.create()

    def is_set(self) -> bool:
        return _core.wait_for_event(self._changes, self._changed, 0)

    def set(self) -> None:
        _core.change_event(self._changes, self._changed, True)

    def clear(self) -> None:
        _core.change_event(self._changes, self._changed, False)

    def wait(self, timeout: float | None = None) -> bool:
        return _core.wait_for_event(self._changes, self._changed, timeout)


class Semaphore(MadeOfHandles, _OwnSemLock, synchronize.Semaphore):
    """A Queue with an item for each unit. `with` only holds its item, so a death gives that back.

    Python runs signal handlers after a call. None follows the taking of a unit, so Ctrl-C loses none.
    """

    def __init__(self, value: int = 1, *, ctx: object = None) -> None:
        if value < 0:
            raise ValueError("a semaphore's value must not be negative")
        self._units, self.maxvalue = growing_queue(), value
        self._surplus = Shared.create("", ctypes.c_int64, value - _STOCK) if value > _STOCK else None
        self._own_held: list[_core.Item | None] = []  # A forked child's copies give nothing back.
        for _ in range(min(value, _STOCK)):
            self._units.put(_UNIT)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state, _own_held=[])

    def _stocked(self) -> Queue:
        if self._surplus and self._units._waiting() < _STOCK // 2:
            with self._surplus.lock() as guard:
                found, guard.value = guard.value, max(guard.value - 1, 0)
            if found:
                self._units.put(_UNIT)
        return self._units

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        unit = self._stocked()._take_waiting("", timeout if block else 0)
        return unit is not None and unit._unpickled_and_done

    def release(self) -> None:
        self._units._put(_UNIT, None, False)

    def _get_value(self) -> int:
        if not self._surplus:
            return self._units._waiting()
        with self._surplus.lock() as guard:
            return int(guard.value) + self._units._waiting()

    def __enter__(self) -> bool:
        self._own_held += [self._stocked()._take("", None, None, False)]
        return True

    if not TYPE_CHECKING:
        __exit__ = _core.exit_standard_semaphore


class BoundedSemaphore(Semaphore, synchronize.BoundedSemaphore):
    """A Semaphore that refuses to rise above its first value."""

    def release(self) -> None:
        if self._get_value() >= self.maxvalue:
            raise ValueError("semaphore or lock released too many times")
        super().release()
