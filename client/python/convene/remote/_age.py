"""The age of this process, by which a daemon tells a barrier's next run from its last."""

import os
from collections import deque

from convene.remote._rules import AGE_RESOLUTION, boot_time

# The last barriers that this process has left, and when. It has had its part in those runs, so it is no late
# party of them.
_left: deque[tuple[str, float]] = deque(maxlen=64)


def note_leaving(barrier: str) -> None:
    """Count as a new process for that barrier from now on."""
    _left.append((barrier, boot_time()))


def age_for(barrier: str) -> float:
    """Tell how long ago this process started, or else last left that barrier."""
    if left_at := dict(_left.copy()).get(barrier):
        return max(boot_time() - left_at - AGE_RESOLUTION, 0)
    with open("/proc/self/stat", "rb") as stat:
        return boot_time() - int(stat.read().rpartition(b")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
