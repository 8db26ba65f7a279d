"""`once`: a group with one member, which can be replaced for ever. shm/base/once.hpp has the reasons."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from typing import Any

from convene._api.arguments import Duration, check_callable, check_finished, run_to_end
from convene._api.wait_group import WaitGroup
from convene._errors import NothingToClaim

_MEMBER = "once"


def open_once(kind: Any, name: str, function: object, **options: object) -> WaitGroup[Any]:
    """Open or make the group, with the local or remote class."""
    check_callable(function, may_be_lazy=True)
    group: WaitGroup[Any] = kind.open_or_create(
        name, [_MEMBER], limit=1, replace_within=math.inf, linger=math.inf, **options
    )
    return group


def run_once(group: WaitGroup[Any], function: Callable[[], object], timeout: Duration | None) -> bool:
    """Run the function as the group's member, unless that has succeeded."""
    claimed = False
    try:
        with group.claim(_MEMBER, timeout=timeout):
            claimed = True
            run_to_end(function)
    except NothingToClaim:
        if claimed:
            raise
    return claimed


async def run_once_async(
    group: WaitGroup[Any], function: Callable[[], object], timeout: Duration | None
) -> bool:
    """Do the same under asyncio, and await what the function returns."""
    try:
        task = await group.claim_async(_MEMBER, timeout=timeout)
    except NothingToClaim:
        return False
    async with task:
        result = function()
        check_finished(await result if isinstance(result, Awaitable) else result)
    return True
