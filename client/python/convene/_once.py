"""Running a function once, for all processes of this host."""

from collections.abc import Callable

from convene._api import Duration, Path
from convene._api.once import open_once, run_once, run_once_async
from convene._wait_group import WaitGroup


def once(
    name: str,
    function: Callable[[], object],
    *,
    timeout: Duration | None = None,
    directory: Path | None = None,
) -> bool:
    """Return when the function has succeeded once under this name, and whether that was in this call.

    Other callers wait meanwhile, or raise TimedOut. If the function raises, this caller gets the exception.
    After that or a death, the next caller runs it. The success is kept until the name is removed.
    """
    return run_once(open_once(WaitGroup, name, function, directory=directory), function, timeout)


async def once_async(
    name: str,
    function: Callable[[], object],
    *,
    timeout: Duration | None = None,
    directory: Path | None = None,
) -> bool:
    """Do as `once`, under asyncio. The function may be an `async def`."""
    return await run_once_async(open_once(WaitGroup, name, function, directory=directory), function, timeout)
