"""Objects through a daemon, over gRPC. Install the extra `remote` for this.

    tls = convene.remote.Tls("worker.pem", "worker.key", "ca.pem")
    wg = convene.remote.WaitGroup.open("build", address="head:7070", tls=tls)
    with wg.claim("worker 3") as task:
        while more_work() and not task.lost.is_set():
            work_a_little()

The classes have the calls and errors of the local ones. Every factory and function takes the keywords of
`Options`. A task, member or permit is held under a lease, which is renewed in the background.
"""

try:
    import google.protobuf  # noqa: F401
    import grpc  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "convene.remote needs grpcio and protobuf; add the extra, as in `pip install '.[remote]'`",
        name=missing.name,
    ) from None

from convene.remote._objects import list_objects as _list_objects
from convene.remote._objects import remove, status
from convene.remote._once import once, once_async
from convene.remote._options import Options, Tls
from convene.remote._tasks import Barrier, Member, Permit, Semaphore, Task, WaitGroup
from convene.remote._values import Cond, Shared

# Not in `__all__`, so that `import *` leaves the built-in alone.
list = _list_objects

__all__ = [
    "Barrier",
    "Cond",
    "Member",
    "Options",
    "Permit",
    "Semaphore",
    "Shared",
    "Task",
    "Tls",
    "WaitGroup",
    "once",
    "once_async",
    "remove",
    "status",
]

# Tracebacks and pickles show the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
