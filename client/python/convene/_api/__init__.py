"""The calls that are the same for local and remote objects.

Each is written here once, over a few private methods that the native classes and `convene.remote` supply.
At its timeout, a private wait returns None or False if it is `quiet`, and otherwise raises TimedOut.
"""

from convene._api.arguments import (
    Arguments,
    Duration,
    Path,
    check_callable,
    count_and_members,
    parties_and_members,
    run_to_end,
)
from convene._api.barrier import Barrier, Member
from convene._api.handle import Handle, await_name, await_name_async, public_name
from convene._api.holding import Holding, reason_of
from convene._api.semaphore import Permit, Semaphore
from convene._api.wait_group import Task, WaitGroup

__all__ = [
    "Arguments",
    "Barrier",
    "Duration",
    "Handle",
    "Holding",
    "Member",
    "Path",
    "Permit",
    "Semaphore",
    "Task",
    "WaitGroup",
    "await_name",
    "await_name_async",
    "check_callable",
    "count_and_members",
    "parties_and_members",
    "public_name",
    "reason_of",
    "run_to_end",
]
