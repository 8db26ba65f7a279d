"""What a look at an object shows."""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from convene import _core


class Kind(StrEnum):
    """What an object is. The value is the name of its class."""

    WAIT_GROUP = "WaitGroup"
    COND = "Cond"
    MUTEX = "Mutex"
    SHARED = "Shared"
    BARRIER = "Barrier"
    SEMAPHORE = "Semaphore"
    QUEUE = "Queue"


class Failure(NamedTuple):
    """A task that did not succeed, or the holder of a Mutex that died.

    `lost` means that the worker died or its lease ran out, and did not fail by itself. A remote worker
    has an `address`, and a `pid` of 0. `time` is when it was noticed. `str` gives one line for people.
    For a queue, `item` is the item's bytes as text. A long one is cut to 64 bytes, in the middle.
    """

    pid: int
    label: str
    reason: str
    lost: bool
    address: str
    time: datetime | None = None
    item_id: int = 0
    item: str = ""

    def __str__(self) -> str:
        return _core.describe_failure(self)


class Holder(NamedTuple):
    """A task, all unlabelled tasks of one process, a member, a permit, or a lock's holder.

    A permit has `slots`, of which `slot` is the first. `item_id` and `item` are as in a Failure.
    """

    pid: int
    label: str
    tasks: int
    address: str
    since: datetime | None
    slot: int | None
    slots: list[int]
    item_id: int = 0
    item: str = ""


class Waiter(NamedTuple):
    """A blocked process, with the `label` that it asks for. A `daemon` waits for remote callers."""

    pid: int
    since: datetime | None
    daemon: bool
    label: str


class Status(NamedTuple):
    """One look at an object of any kind. The lists may lag the counts while others are at work.

    `count` is the unclaimed units plus the running tasks. `failures` has the oldest 64. `missing` has the
    expected members that have not come, and for a barrier also those that have not arrived. `size` is a
    group's limit, a semaphore's slots or a barrier's parties. `linger` is in seconds, and may be infinite.
    So is `replace_within`, which is 0 without that option. `vacancies` has the members that failed or died
    and may still be replaced.

    For a queue, `count` is the items that have not ended, `unclaimed` those that wait, `next` the first 8 of
    those, `size` its capacity, and `bytes` how much of that is used.
    """

    name: str
    kind: Kind
    count: int  # type: ignore[assignment]  # Hides `tuple.count`.
    unclaimed: int
    waiters: int
    holders: list[Holder]
    failures: list[Failure]
    failure_count: int
    waiting: list[Waiter]
    linger: float
    missing: list[str]
    size: int
    phase: int
    replace_within: float
    vacancies: list[Failure]
    ended: int = 0
    bytes: int = 0
    attempts: int = 0
    closed: bool = False
    next: Sequence[str] = ()


def time_of(timestamp: float) -> datetime | None:
    """Give the time, which is unknown for 0."""
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


KINDS = tuple(Kind)  # Their numbers begin at 1.

_core.set_status_types(Failure, Holder, Waiter, Status, KINDS, time_of)
