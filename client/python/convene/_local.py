"""Opening, pickling and looking at objects in shared memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

from convene import _api, _core
from convene._api import Duration, Path
from convene._errors import NotFound
from convene._status import Status

# Whether a factory may open, and whether it may create.
CREATE, OPEN, OPEN_OR_CREATE = (False, True), (True, False), (True, True)


def _encode(directory: Path | None) -> bytes:
    return b"" if directory is None else os.fsencode(directory)


class Handle(_api.Handle):
    """A handle of an object in shared memory, which lives at least as long as the handle."""

    _directory: bytes
    open: ClassVar[Callable[..., Self]]

    @classmethod
    def _make(
        cls,
        how: tuple[bool, bool],
        name: str,
        directory: Path | None,
        *first: object,
        linger: Duration | None = None,
        limit: int | None = None,
        replace_within: Duration | None = None,
    ) -> Self:
        """Pass `first`, what a new object starts with, to the native constructor."""
        construct: Callable[..., Self] = cls
        path = _encode(directory)
        handle = construct(_core.Opening(*how, name, path, linger, limit, replace_within), *first)
        handle._directory = _core.locate(path)
        return handle

    @classmethod
    def _open(cls, appear_timeout: Duration | None, attempt: Callable[[], Self]) -> Self:
        return _api.await_name(attempt, appear_timeout, (NotFound,))

    @classmethod
    async def open_async(
        cls, name: str, *args: Any, appear_timeout: Duration | None = 0, **options: Any
    ) -> Self:
        """Do as `open`, under asyncio."""

        async def attempt() -> Self:
            return cls.open(name, *args, **options)

        return await _api.await_name_async(attempt, appear_timeout, (NotFound,))

    def __reduce__(self) -> tuple[Any, ...]:
        outlive_start(self)
        return partial(self._reopen(), directory=self._directory), ()

    def _reopen(self) -> Callable[..., Self]:
        return partial(type(self).open, self.name)


class PlainHandle(Handle):
    """A handle of a kind that needs only a name."""

    @classmethod
    def create(cls, name: str = "", *, linger: Duration | None = None, directory: Path | None = None) -> Self:
        """Make the object. Without a `linger`, it ends with its last user."""
        return cls._make(CREATE, name, directory, linger=linger)

    @classmethod
    def open_or_create(
        cls, name: str, *, linger: Duration | None = None, directory: Path | None = None
    ) -> Self:
        """Open the object, or make one that stays until it is removed, unless it has a `linger`."""
        return cls._make(OPEN_OR_CREATE, name, directory, linger=linger)

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, directory: Path | None = None) -> Self:
        """Open the object, or raise NotFound after `appear_timeout`."""
        return cls._open(appear_timeout, partial(cls._make, OPEN, name, directory))


def outlive_start(handle: object) -> None:
    """Keep a handle that is being sent to a new Process for as long as that Process object lives.

    `Process.start` drops its arguments before the child has opened them, and the object might end with them.
    """
    context = sys.modules.get("multiprocessing.context")
    starter = context.get_spawning_popen() if context else None
    if starter is not None:
        vars(starter).setdefault("_convene_handles", []).append(handle)


def status(name: str, *, directory: Path | None = None) -> Status:
    """Look at an object of any kind, after recovering from its dead. Looking does not prolong its life."""
    return _core.status(name, _encode(directory))


def list_objects(*, directory: Path | None = None) -> list[Status]:
    """Give the status of every living object, sorted by name."""
    return _core.list_objects(_encode(directory))


def remove(name: str, *, directory: Path | None = None) -> None:
    """End an object of any kind at once. Its waiters, and later calls on old handles, raise Removed."""
    _core.remove(name, _encode(directory))


def collect_garbage(*, directory: Path | None = None) -> int:
    """Delete the files of expired objects, as the daemon does by itself, and return how many."""
    return _core.collect_garbage(_encode(directory))


def notify_ready() -> bool:
    """Tell whoever started this program that it is ready. Return False if nobody listens."""
    return _core.notify_ready()
