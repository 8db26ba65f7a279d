"""`once`: a group with one member, which can be replaced for ever. shm/base/once.hpp has the reasons."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from typing import Any

from convene._api.arguments import Duration, check_callable, check_finished, run_to_end
from convene._api.wait_group import WaitGroup
from convene._errors import NothingToClaim

_MEMBER = "once"


def once_settings(linger: Duration | None) -> dict[str, Any]:
    """Give the keywords for `open_or_create`."""
    linger = math.inf if linger is None else linger
    return {"members": [_MEMBER], "limit": 1, "replace_within": math.inf, "linger": linger}


def run_once(
    open_group: Callable[[], WaitGroup[Any]],
    function: Callable[..., object],
    args: tuple[object, ...],
    timeout: Duration | None,
) -> bool:
    """Run the function as the group's member, unless that has succeeded."""
    check_callable(function)
    claimed = False
    try:
        with open_group().claim(_MEMBER, timeout=timeout):
            claimed = True
            run_to_end(function, *args)
    except NothingToClaim:
        if claimed:
            raise
    return claimed


async def run_once_async(
    open_group: Callable[[], Awaitable[WaitGroup[Any]]],
    function: Callable[..., object],
    args: tuple[object, ...],
    timeout: Duration | None,
) -> bool:
    """Do the same under asyncio, and await what the function returns."""
    if not callable(function):
        raise TypeError(f"{type(function).__name__!r} object is not callable")
    try:
        task = await (await open_group()).claim_async(_MEMBER, timeout=timeout)
    except NothingToClaim:
        return False
    async with task:
        result = function(*args)
        if isinstance(result, Awaitable):
            result = await result
        check_finished(result)
    return True
