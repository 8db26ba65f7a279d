"""WaitGroup, Barrier, Semaphore, Queue, Cond and locks for Linux processes.

Kill any process at any instruction: nobody hangs on what it held, nobody is told that lost work
succeeded, and the report says who died.

    wg = convene.WaitGroup.create("build")
    for i in range(10):
        wg.spawn(print, i)
    wg.wait()  # raises convene.TaskFailed, naming every worker that failed or died

Every kind has the same three factories:

    create          makes the object, or raises AlreadyExists. An empty name picks a new one.
    open            joins it, or raises NotFound once `appear_timeout` has passed.
    open_or_create  does whichever applies.

`directory` is where the objects live, by default $CONVENE_DIR or /dev/shm/convene-<uid>. `linger` is
how long a new object outlives its last user. Durations are seconds or a timedelta.

Handles are thread-safe, and can be pickled. `convene.remote` has the same classes over gRPC.
"""

from typing import TYPE_CHECKING

from convene import _core
from convene._barrier import Barrier, Member
from convene._cond import Cond
from convene._errors import (
    AlreadyExists,
    Cancelled,
    Closed,
    Corrupt,
    Error,
    Incompatible,
    InvalidArgument,
    LeaseExpired,
    LimitReached,
    NegativeCount,
    NoSpace,
    NotFound,
    NothingToClaim,
    NotOwner,
    OwnerDied,
    PermissionDenied,
    Removed,
    TaskFailed,
    TimedOut,
    Unavailable,
    WrongKind,
)
from convene._local import collect_garbage, notify_ready, remove, status
from convene._local import list_objects as _list_objects
from convene._mutex import Mutex
from convene._once import once, once_async
from convene._queue import Item, Queue
from convene._semaphore import Permit, Semaphore
from convene._shared import Guard, Shared
from convene._status import Failure, Holder, Kind, Status, Waiter
from convene._wait_group import Task, WaitGroup

__version__ = _core.version

# Not in `__all__`, so that `import *` leaves the built-in alone.
list = _list_objects

__all__ = [
    "AlreadyExists",
    "Barrier",
    "Cancelled",
    "Closed",
    "Cond",
    "Corrupt",
    "Error",
    "Failure",
    "Guard",
    "Holder",
    "Incompatible",
    "InvalidArgument",
    "Item",
    "Kind",
    "LeaseExpired",
    "LimitReached",
    "Member",
    "Mutex",
    "NegativeCount",
    "NoSpace",
    "NotFound",
    "NotOwner",
    "NothingToClaim",
    "OwnerDied",
    "PermissionDenied",
    "Permit",
    "Queue",
    "Removed",
    "Semaphore",
    "Shared",
    "Status",
    "Task",
    "TaskFailed",
    "TimedOut",
    "Unavailable",
    "WaitGroup",
    "Waiter",
    "WrongKind",
    "collect_garbage",
    "notify_ready",
    "once",
    "once_async",
    "remove",
    "status",
]

# Tracebacks and pickles show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from convene.multiprocessing._executor import ProcessPoolExecutor as ProcessPoolExecutor
else:  # A type checker would take it for a promise of every attribute.

    def __getattr__(name: str) -> object:
        """Import what is slow to import at its first use."""
        from importlib import import_module

        if name in ("multiprocessing", "remote"):
            return import_module(f"convene.{name}")
        if name == "ProcessPoolExecutor":
            return import_module("convene.multiprocessing._executor").ProcessPoolExecutor
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
