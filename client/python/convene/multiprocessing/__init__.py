"""`multiprocessing`, with locks, queues and pools that survive a kill.

The rest, such as `Process`, `Pipe` and the start method, is the standard library's own.
"""

import importlib
import multiprocessing as _standard
import sys
from multiprocessing import context
from typing import TYPE_CHECKING, Any

from convene.multiprocessing import _barrier, _queues, _submodules, _synchronize


class _Context(context.BaseContext):
    """Makes our classes, each of which derives from its namesake. Value and Array get their locks here."""

    if not TYPE_CHECKING:
        Lock, RLock, Condition = _synchronize.Lock, _synchronize.RLock, _synchronize.Condition
        Semaphore, BoundedSemaphore = _synchronize.Semaphore, _synchronize.BoundedSemaphore
        Event, Barrier = _synchronize.Event, _barrier.Barrier
        Queue, JoinableQueue = _queues.Queue, _queues.JoinableQueue

    def SimpleQueue(self) -> Any:
        # The standard pools take a context, and then reach for the pipe inside this queue.
        if sys._getframe(1).f_globals.get("__name__") in (
            "concurrent.futures.process",
            "multiprocessing.pool",
        ):
            return super().get_context(self.get_start_method()).SimpleQueue()
        return _queues.SimpleQueue()

    def Pool(self, *args: Any, **keywords: Any) -> Any:
        return importlib.import_module(f"{__name__}._pool").Pool(
            *args, **keywords, context=self.get_context()
        )

    def get_context(self, method: str | None = None) -> Any:
        if method is None and self is not _default:
            return self
        return _CONTEXTS[super().get_context(method or self.get_start_method()).get_start_method()]


class _ForkContext(_Context, context.ForkContext):
    pass


class _SpawnContext(_Context, context.SpawnContext):
    pass


class _ForkServerContext(_Context, context.ForkServerContext):
    pass


_CONTEXTS = {"fork": _ForkContext(), "spawn": _SpawnContext(), "forkserver": _ForkServerContext()}
_default = _Context()
sys.meta_path.append(_submodules.Finder())

if TYPE_CHECKING:
    # These three also have `repair`. A type checker keeps the first definition of a name.
    Lock, RLock, Condition = _synchronize.Lock, _synchronize.RLock, _synchronize.Condition
    from multiprocessing import *  # type: ignore[assignment]  # noqa: F403
else:
    for _name in "Process", "get_start_method", "set_start_method", "get_all_start_methods":
        setattr(_default, _name, getattr(_standard, _name))
    __all__ = _standard.__all__
    globals().update((name, getattr(_default, name)) for name in __all__)

    def __getattr__(name: str) -> object:
        try:
            return importlib.import_module(f"{__name__}.{name}")
        except ModuleNotFoundError:
            return getattr(_standard, name)
