"""Sleeping, for a thread or a greenlet."""

import sys
import time

from convene import _core


def is_under_gevent() -> bool:
    """Tell whether a wait must let other greenlets run."""
    if "gevent" not in sys.modules:
        return False
    from convene._gevent import is_current

    return is_current()


def sleep(seconds: float) -> None:
    """Sleep as a part of a wait."""
    try:
        (sys.modules["gevent"] if is_under_gevent() else time).sleep(seconds)
    except BaseException as error:
        _core.mark_as_raised_in_wait(error)
        raise
