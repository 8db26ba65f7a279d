"""Running a function once, for all hosts."""

import asyncio
from collections.abc import Callable
from typing import Unpack

from convene._api import Duration
from convene._api.once import open_once, run_once, run_once_async
from convene.remote._options import Options
from convene.remote._tasks import WaitGroup


def once(
    name: str, function: Callable[[], object], *, timeout: Duration | None = None, **options: Unpack[Options]
) -> bool:
    """Do as `convene.once`, through a daemon. Raise LeaseExpired if another caller may have run it too."""
    return run_once(open_once(WaitGroup, name, function, **options), function, timeout)


async def once_async(
    name: str, function: Callable[[], object], *, timeout: Duration | None = None, **options: Unpack[Options]
) -> bool:
    """Do as `once`, under asyncio. The function may be an `async def`."""
    group = await asyncio.to_thread(open_once, WaitGroup, name, function, **options)
    return await run_once_async(group, function, timeout)
