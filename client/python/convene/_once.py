"""Running a function once, for all processes of this host."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from convene._api import Duration, Path
from convene._api.once import once_settings, run_once, run_once_async
from convene._wait_group import WaitGroup


def once(
    name: str,
    function: Callable[..., object],
    /,
    *args: object,
    timeout: Duration | None = None,
    linger: Duration | None = None,
    directory: Path | None = None,
) -> bool:
    """Return when `function(*args)` has succeeded once under this name, and whether that was in this call.

    Other callers wait meanwhile, or raise TimedOut. If the function raises, this caller gets the exception.
    After that or a death, the next caller runs it. The success is kept until the name is removed, or for
    `linger` after its last use.
    """
    open_group = partial(WaitGroup.open_or_create, name, directory=directory, **once_settings(linger))
    return run_once(open_group, function, args, timeout)


async def once_async(
    name: str,
    function: Callable[..., object],
    /,
    *args: object,
    timeout: Duration | None = None,
    linger: Duration | None = None,
    directory: Path | None = None,
) -> bool:
    """Do as `once`, under asyncio. The function may be an `async def`."""

    async def open_group() -> WaitGroup:
        return WaitGroup.open_or_create(name, directory=directory, **once_settings(linger))

    return await run_once_async(open_group, function, args, timeout)
