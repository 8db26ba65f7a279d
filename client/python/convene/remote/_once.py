"""Running a function once, for all hosts."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Unpack

from convene._api import Duration
from convene._api.once import once_settings, run_once, run_once_async
from convene.remote._options import Options
from convene.remote._tasks import WaitGroup


def once(
    name: str,
    function: Callable[..., object],
    /,
    *args: object,
    timeout: Duration | None = None,
    linger: Duration | None = None,
    **options: Unpack[Options],
) -> bool:
    """Do as `convene.once`, through a daemon. Raise LeaseExpired if another caller may have run it too."""
    open_group = partial(WaitGroup.open_or_create, name, **once_settings(linger), **options)
    return run_once(open_group, function, args, timeout)


async def once_async(
    name: str,
    function: Callable[..., object],
    /,
    *args: object,
    timeout: Duration | None = None,
    linger: Duration | None = None,
    **options: Unpack[Options],
) -> bool:
    """Do as `once`, under asyncio. The function may be an `async def`."""
    open_group = partial(WaitGroup.open_or_create, name, **once_settings(linger), **options)
    return await run_once_async(partial(asyncio.to_thread, open_group), function, args, timeout)
