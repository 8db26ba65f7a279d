"""Checking and sorting out arguments."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from types import AsyncGeneratorType, CodeType, CoroutineType, GeneratorType
from typing import TypeVarTuple, cast

from convene._errors import InvalidArgument, message_about

Arguments = TypeVarTuple("Arguments")
Duration = float | timedelta
Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def names_of(members: Iterable[str]) -> list[str]:
    """List the names of members. A lone str would pass for a list of its letters."""
    if isinstance(members, str | bytes):
        raise TypeError(f"members must be a list of names, not {type(members).__name__}")
    return list(members)


def count_and_members(first: int | Iterable[str], members: Iterable[str]) -> tuple[int, list[str]]:
    """Sort out an argument that, as in C++, is either a number or the names of members."""
    if isinstance(first, Iterable) and not isinstance(first, str | bytes):
        return 0, [*first, *names_of(members)]
    return cast(int, first), names_of(members)


def parties_and_members(
    name: str, first: int | Iterable[str], members: Iterable[str]
) -> tuple[int, list[str]]:
    """Do the same for a barrier, which has names for all of its parties or for none."""
    parties, names = count_and_members(first, members)
    if names and parties not in (0, len(names)):
        raise InvalidArgument(
            message_about(name, f"{parties} parties cannot have {len(names)} names; give one")
        )
    return len(names) or parties, names


# CO_GENERATOR, CO_COROUTINE and CO_ASYNC_GENERATOR of `inspect`, which is slow to import.
_LAZY_FLAGS = 0x20 | 0x80 | 0x200
_LAZY_CURE = "pass a plain function that runs it, such as `lambda: asyncio.run(job())`"


def check_callable(function: object, may_be_lazy: bool = False) -> None:
    """Refuse what a call would not run, before a task is begun or a lock is taken for it."""
    if not callable(function):
        raise TypeError(f"{type(function).__name__!r} object is not callable")
    code = getattr(function.func if isinstance(function, partial) else function, "__code__", None)
    if isinstance(code, CodeType) and code.co_flags & _LAZY_FLAGS and not may_be_lazy:
        raise TypeError(f"calling {code.co_name!r} only makes a coroutine or a generator; {_LAZY_CURE}")


def run_to_end(function: Callable[..., object], /, *args: object) -> None:
    """Call `function`, and raise TypeError if it hands back its work instead of doing it."""
    check_finished(function(*args))


def check_finished(result: object) -> None:
    """Refuse a function's result that is its work, not yet done."""
    if hasattr(type(result), "__await__") or isinstance(result, (GeneratorType, AsyncGeneratorType)):
        if isinstance(result, CoroutineType):
            result.close()  # Or Python would also warn that it was never awaited.
        raise TypeError(f"it returned a {type(result).__name__!r} object, which nothing runs; {_LAZY_CURE}")
