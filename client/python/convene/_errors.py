"""An exception for each error."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

from convene import _core
from convene._status import Failure


class Error(Exception):
    """Every error of convene. Its message names the object, the cause and the cure."""

    code: ClassVar[str]
    """The error's name in the other languages, such as "not_found"."""


class TaskFailed(Error):
    """A group has a failure on record, or a barrier is broken.

    `failure_count` counts the failures, and `unclaimed` the units that never ran.
    """

    code = "task_failed"

    def __init__(
        self,
        message: str,
        failures: Iterable[Failure] = (),
        failure_count: int = 0,
        unclaimed: int = 0,
        missing: Iterable[str] = (),
    ) -> None:
        super().__init__(message)
        self.failure_count = failure_count
        self.unclaimed = unclaimed
        # Thousands of waits may share these tuples, so the lists are made only when asked for.
        self._failures = tuple(failures)
        self._missing = tuple(missing)

    @cached_property
    def failures(self) -> list[Failure]:
        """At most 64, oldest first. Tasks that only stopped because they were told of another come last."""
        return list(self._failures)

    @cached_property
    def missing(self) -> list[str]:
        """The expected members among the units that never ran."""
        return list(self._missing)

    @property
    def reason(self) -> str:
        """One line that names the cause, for `fail` in a task that cannot go on."""
        return _core.reason_for_stopping(self._failures[0]) if self._failures else str(self)


class TimedOut(Error, TimeoutError):
    """A wait's timeout has passed. The message says who is missing."""

    code = "timed_out"


class OwnerDied(Error):
    """The holder of a Mutex died. Call `repair`."""

    code = "owner_died"


class InvalidArgument(Error, ValueError):
    """A name, size or option cannot be used."""

    code = "invalid_argument"


class NotFound(Error, LookupError):
    """No object has that name."""

    code = "not_found"


class Removed(Error):
    """The object was removed, or its file was deleted."""

    code = "removed"


class AlreadyExists(Error):
    """The name is taken."""

    code = "already_exists"


class NegativeCount(Error, ValueError):
    """More units were taken away than had been added."""

    code = "negative_count"


class NothingToClaim(Error):
    """The group has no unit, or the barrier no place, for this caller."""

    code = "nothing_to_claim"


class NotOwner(Error, RuntimeError):
    """The caller does not hold the lock, or may not use the member."""

    code = "not_owner"


class WrongKind(Error):
    """The object is of another kind or size than was asked for."""

    code = "wrong_kind"


class Incompatible(Error):
    """The object or the daemon is of a version that cannot serve this call."""

    code = "incompatible"


class LeaseExpired(Error):
    """A remote task, member or permit has lost its lease."""

    code = "lease_expired"


class PermissionDenied(Error, PermissionError):
    """This user may not use the object, its directory or the daemon."""

    code = "permission_denied"


class LimitReached(Error):
    """A limit of convene or of the system has been reached."""

    code = "limit_reached"


class NoSpace(Error):
    """The tmpfs, or etcd, is full."""

    code = "no_space"


class Corrupt(Error):
    """The object's file is damaged."""

    code = "corrupt"


class Unavailable(Error):
    """No daemon answers, or the system lacks something that convene needs."""

    code = "unavailable"


class Cancelled(Error):
    """The wait was ended from outside."""

    code = "cancelled"


class Closed(Error):
    """The queue takes no more items."""

    code = "closed"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def error_of(code: str, message: str, details: tuple[Any, ...] = ()) -> Error:
    """Make the exception for a code. `details` are the further arguments of TaskFailed."""
    return _BY_CODE.get(code, Incompatible)(message, *details)


def message_about(name: str, cause_and_cure: str) -> str:
    """Word a message as the library does."""
    return f'"{_core.printable(name)}": {cause_and_cure}'


_core.set_error_types(Error, error_of)
