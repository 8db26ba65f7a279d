"""Shared and Cond through a daemon."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack, cast

from convene import _api
from convene._api import Duration
from convene._core import seconds
from convene._errors import TimedOut, message_about
from convene._shared import assign, first_value
from convene._status import Kind
from convene.remote import _wire
from convene.remote._objects import Handle
from convene.remote._options import Options, Settings
from convene.remote._rules import boot_time
from convene.remote._session import session_for
from convene.remote._steps import Steps, run, run_async
from convene.v1 import value_pb2

T = TypeVar("T")


class Shared(Handle, Generic[T]):
    """A Shared through a daemon. A remote caller never holds its lock, and waits while a local one does.

    A value is a Python number for a simple ctypes type, and otherwise a private copy of the ctypes object.

        total = convene.remote.Shared.open_or_create("total", ctypes.c_int64, address="head:7070")
        total.update(lambda value: value + 1)
    """

    _kind = Kind.SHARED
    _ctype: Any

    @classmethod
    def create(
        cls,
        name: str = "",
        ctype: type | None = None,
        initial: object = None,
        *,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Shared[Any]:
        """Make the value, as `initial` or as zeros. It lingers for 24 h by default."""
        return cls._make(_creation(name, ctype, initial), name, False, linger, 0, options)._of(ctype)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        ctype: type,
        initial: object = None,
        *,
        linger: Duration | None = None,
        **options: Unpack[Options],
    ) -> Shared[Any]:
        """Open the value, or make one that stays until it is removed, unless it has a `linger`."""
        return cls._make(_creation(name, ctype, initial), name, True, linger, 0, options)._of(ctype)

    @classmethod
    def open(  # type: ignore[override]
        cls, name: str, ctype: type, *, appear_timeout: Duration | None = 0, **options: Unpack[Options]
    ) -> Shared[Any]:
        """Open the value, or raise NotFound after `appear_timeout`. Another layout is WrongKind."""
        return cls._open(partial(cls._find_typed, ctype), name, appear_timeout, options)

    @classmethod
    async def open_async(  # type: ignore[override]
        cls, name: str, ctype: type, *, appear_timeout: Duration | None = 0, **options: Unpack[Options]
    ) -> Shared[Any]:
        """Do as `open`, under asyncio."""
        return await cls._open_async(partial(cls._find_typed, ctype), name, appear_timeout, options)

    def get(self, timeout: Duration | None = None) -> T:
        """Give the last commit, or raise TimedOut."""
        return self.wait(lambda _: True, timeout)

    async def get_async(self, timeout: Duration | None = None) -> T:
        """Do as `get`, under asyncio."""
        return await self.wait_async(lambda _: True, timeout)

    def update(self, function: Callable[[T], object], timeout: Duration | None = None) -> T:
        """Commit what `function` makes of the value, and return that.

        `function` returns the new value, or changes a structure or array in place and returns None. It is
        called again after a conflict, and nothing is stored if it raises. After Unavailable or an
        interruption, the update may have taken effect.
        """
        _api.check_callable(function)
        deadline = boot_time() + seconds(timeout)
        while True:
            value, digest = run(self._fetch(0, deadline))
            if run(self._store(value, function(self._shown(value)), digest, deadline)):
                return self._shown(value)

    async def update_async(self, function: Callable[[T], object], timeout: Duration | None = None) -> T:
        """Do as `update`, under asyncio. `function` is a plain function."""
        _api.check_callable(function)
        deadline = boot_time() + seconds(timeout)
        while True:
            value, digest = await run_async(self._fetch(0, deadline))
            if await run_async(self._store(value, function(self._shown(value)), digest, deadline)):
                return self._shown(value)

    def wait(self, predicate: Callable[[T], object], timeout: Duration | None = None) -> T:
        """Return the first value that `predicate` accepts, or raise TimedOut.

        It needs no signal. It may miss values that are soon replaced, but never the last.
        """
        _api.check_callable(predicate)
        deadline, digest = boot_time() + seconds(timeout), 0
        while True:
            value, digest = run(self._fetch(digest, deadline))
            if predicate(self._shown(value)):
                return self._shown(value)

    async def wait_async(self, predicate: Callable[[T], object], timeout: Duration | None = None) -> T:
        """Do as `wait`, under asyncio. `predicate` is a plain function."""
        _api.check_callable(predicate)
        deadline, digest = boot_time() + seconds(timeout), 0
        while True:
            value, digest = await run_async(self._fetch(digest, deadline))
            if predicate(self._shown(value)):
                return self._shown(value)

    def _of(self, ctype: type | None) -> Self:
        self._ctype = ctype
        return self

    @classmethod
    def _find_typed(cls, ctype: type, settings: Settings, name: str) -> Steps[Self]:
        first_value(name, ctype, None)  # Checks the type.
        shared = cls(settings, name, 0)._of(ctype)
        request = shared._reading(0)
        _wire.set_timeout(request, 0)
        with suppress(TimedOut):  # A read checks the layout, also if it finds the lock held.
            yield from session_for(settings, name).call(request, name)
        return shared

    def _reading(self, other_than: int) -> value_pb2.GetValueRequest:
        size, alignment = ctypes.sizeof(self._ctype), ctypes.alignment(self._ctype)
        return value_pb2.GetValueRequest(
            name=self.name, size=size, alignment=alignment, other_than=other_than
        )

    # The caller's functions run between these steps, since Ctrl-C is held back inside them.

    def _fetch(self, other_than: int, deadline: float) -> Steps[tuple[Any, int]]:
        if other_than != 0:
            self._check_time(deadline)
        found = yield from self._session().block(self._reading(other_than), self.name, deadline)
        return self._ctype.from_buffer_copy(found.value), found.digest

    def _store(self, value: Any, result: object, digest: int, deadline: float) -> Steps[bool]:
        if result is not None:
            assign(value, result)
        elif isinstance(value, ctypes._SimpleCData):
            raise TypeError("the function returned None; have it return the new value")
        request = value_pb2.SetValueRequest(
            name=self.name, value=bytes(value), expected=digest, request_id=_wire.new_request_id()
        )
        if (yield from self._session().call(request, self.name)).stored:
            return True
        self._check_time(deadline)
        return False

    def _check_time(self, deadline: float) -> None:
        """Others who keep changing the value would never let a call time out."""
        if boot_time() >= deadline:
            raise TimedOut(
                message_about(self.name, "the wait timed out; wait again, or give a longer timeout")
            )

    def _shown(self, value: Any) -> T:
        return cast(T, value.value if isinstance(value, ctypes._SimpleCData) else value)


def _creation(name: str, ctype: Any, initial: object) -> value_pb2.CreateSharedRequest:
    first = first_value(name, ctype, initial)
    return value_pb2.CreateSharedRequest(initial=bytes(first), alignment=ctypes.alignment(ctype))


class Cond(Handle):
    """A Cond through a daemon. Local and remote waiters stand in one line.

    A remote wait has no lock, so it misses a signal that comes before it reaches the daemon. To wait for a
    state, use `Shared.wait`. A wait whose connection breaks returns, since it may have missed its signal.
    """

    _kind = Kind.COND

    @classmethod
    def create(cls, name: str = "", *, linger: Duration | None = None, **options: Unpack[Options]) -> Self:
        """Make a Cond. It lingers for 24 h by default."""
        return cls._make(value_pb2.CreateCondRequest(), name, False, linger, 0, options)

    @classmethod
    def open_or_create(cls, name: str, *, linger: Duration | None = None, **options: Unpack[Options]) -> Self:
        """Open the Cond, or make one that stays until it is removed, unless it has a `linger`."""
        return cls._make(value_pb2.CreateCondRequest(), name, True, linger, 0, options)

    def signal(self) -> None:
        """Wake the longest waiter, if there is one."""
        self._call(value_pb2.SignalRequest())

    def broadcast(self) -> None:
        """Wake all who wait now."""
        self._call(value_pb2.SignalRequest(all=True))

    def wait(self, timeout: Duration | None = None) -> None:
        """Wait for a signal, or raise TimedOut, which consumes none."""
        run(self._wait_steps(timeout))

    async def wait_async(self, timeout: Duration | None = None) -> None:
        """Do as `wait`, under asyncio."""
        await run_async(self._wait_steps(timeout))

    def _wait_steps(self, timeout: Duration | None) -> Steps[object]:
        request = value_pb2.AwaitSignalRequest(name=self.name, request_id=_wire.new_request_id())
        return self._session().block(request, self.name, boot_time() + seconds(timeout))
