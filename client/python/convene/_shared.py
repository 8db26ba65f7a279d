"""Shared and its Guard."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar

from convene import _api, _core, _local
from convene._api import Duration, Path
from convene._errors import LimitReached, message_about
from convene._local import CREATE, OPEN, OPEN_OR_CREATE
from convene._mutex import lock_async

T = TypeVar("T")


class Guard(_core.Guard, Generic[T]):
    """Holds the lock of a Shared.

    The end of a `with` block commits the value. An exception rolls it back, and so does dropping the guard.
    """

    __slots__ = ()
    value: T

    async def lock_async(self, timeout: Duration | None = None) -> None:
        """Do as `lock`, under asyncio."""
        await lock_async(self, timeout)

    async def __aenter__(self) -> Self:
        if not self.owns_lock():
            await lock_async(self, None)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __repr__(self) -> str:
        return (
            f"<{_api.public_name(self)} of {self._name()!r}, {'locked' if self.owns_lock() else 'unlocked'}>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Guard belongs to its process; pass the Shared")

    def _assign(self, value: object) -> None:
        """Set the value to anything but a plain number, which the native half does itself."""
        assign(self._copy(), value)


class Shared(_core.Shared, _local.Handle, Generic[T]):
    """A value of a ctypes type, with its lock. Nobody sees half an update, even if its writer dies.

    It is the same object as a C++ `Shared<T>` of that size and alignment.

        total = convene.Shared.open_or_create("total", ctypes.c_int64)
        with total.lock() as guard:
            guard.value += 1
    """

    _ctype: type

    @classmethod
    def create(
        cls,
        name: str = "",
        ctype: type | None = None,
        initial: object = None,
        *,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Shared[Any]:
        """Make the value, as `initial` or as zeros. Without a `linger`, it ends with its last user."""
        return cls._make_typed(CREATE, name, directory, ctype, initial, linger)

    @classmethod
    def open_or_create(
        cls,
        name: str,
        ctype: type,
        initial: object = None,
        *,
        linger: Duration | None = None,
        directory: Path | None = None,
    ) -> Shared[Any]:
        """Open the value, or make one that stays until it is removed, unless it has a `linger`."""
        return cls._make_typed(OPEN_OR_CREATE, name, directory, ctype, initial, linger)

    @classmethod
    def open(
        cls, name: str, ctype: type, *, appear_timeout: Duration | None = 0, directory: Path | None = None
    ) -> Shared[Any]:
        """Open the value, or raise NotFound after `appear_timeout`. Another layout is WrongKind."""
        return cls._open(appear_timeout, partial(cls._make_typed, OPEN, name, directory, ctype, None, None))

    if TYPE_CHECKING:

        def lock(self, timeout: Duration | None = None) -> Guard[T]:
            """Take the lock, or raise TimedOut. It is not recursive."""

    def try_lock(self) -> Guard[T] | None:
        """Take the lock only if it is free."""
        return self.try_lock_for(0)

    def try_lock_for(self, timeout: Duration) -> Guard[T] | None:
        """Do as `lock`, but return None at the timeout."""
        return self._lock(timeout, True)

    async def lock_async(self, timeout: Duration | None = None) -> Guard[T]:
        """Do as `lock`, under asyncio."""
        guard: Guard[T] = Guard(self)
        await lock_async(guard, timeout)
        return guard

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} of {self._ctype.__name__}>"

    @classmethod
    def _make_typed(
        cls,
        how: tuple[bool, bool],
        name: str,
        directory: Path | None,
        ctype: Any,
        initial: object,
        linger: Duration | None,
    ) -> Self:
        first = first_value(name, ctype, initial)
        layout = ctype, isinstance(first, ctypes._SimpleCData), ctypes.alignment(ctype)
        shared = cls._make(how, name, directory, *layout, bytes(first), Guard, linger=linger)
        shared._ctype = ctype
        return shared

    def _reopen(self) -> Callable[..., Any]:
        # Pickle finds a class by its name, which the type of an array does not have.
        ctype: Any = self._ctype
        lengths = []
        while ctype.__base__ is ctypes.Array and ctype is ctype._type_ * ctype._length_:
            lengths.append(ctype._length_)
            ctype = ctype._type_
        return partial(_open_array, type(self), self.name, ctype, lengths)


def _open_array(
    cls: type[Shared[T]], name: str, ctype: Any, lengths: list[int], *, directory: Path
) -> Shared[T]:
    for length in reversed(lengths):
        ctype *= length
    return cls.open(name, ctype, directory=directory)


def first_value(name: str, ctype: Any, initial: object) -> Any:
    """Check the type, and make a ctypes object of `initial`, or of zeros."""
    _check_type(ctype)
    if (size := ctypes.sizeof(ctype)) > _core.max_shared_bytes:
        cause = f"a value cannot have {size} bytes; give 1 to {_core.max_shared_bytes}"
        raise LimitReached(message_about(name, cause))
    first = ctype.__new__(ctype)
    if initial is not None:
        assign(first, initial)
    return first


def _check_type(ctype: Any) -> None:
    """Refuse what is no ctypes type, and any pointer that ctypes would follow in another process."""
    try:
        ctypes.sizeof(ctype * 1)
    except TypeError:
        raise TypeError(f"a value needs a ctypes type, such as ctypes.c_int64, not {ctype!r}") from None
    if issubclass(ctype, ctypes.Array):
        _check_type(ctype._type_)
    elif issubclass(ctype, ctypes.Structure | ctypes.Union):
        for base in ctype.__mro__:
            for field in vars(base).get("_fields_", ()):
                _check_type(field[1])
    elif not issubclass(ctype, ctypes._SimpleCData) or getattr(ctype, "_type_", "") in ("z", "Z", "O"):
        raise TypeError(
            f"{ctype.__name__} is a pointer, which means nothing in another process; use an array"
        )


def assign(target: Any, value: object) -> None:
    """Set a ctypes object to one of its own type, or to what its type's constructor takes."""
    ctype: Any = type(target)
    if not isinstance(value, ctype):
        if isinstance(target, ctypes._SimpleCData):
            target.value = value
            return
        if isinstance(target, ctypes.Array) and isinstance(value, bytes | str) and hasattr(target, "value"):
            text, value = value, ctype.__new__(ctype)
            value.value = text
        elif isinstance(value, tuple | list):
            value = ctype(*value)
        else:
            raise TypeError(f"the value must be a {ctype.__name__} or a tuple, not {type(value).__name__}")
    ctypes.memmove(ctypes.byref(target), ctypes.byref(value), ctypes.sizeof(ctype))
