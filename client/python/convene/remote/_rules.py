"""The figures that the clients of all languages share, in seconds, and the clock for them.

`ClientRule` in object.proto explains each.
"""

import time

from convene.v1 import object_pb2

DEFAULT_TTL = object_pb2.DEFAULT_TTL_MS / 1000
MAX_TTL = object_pb2.MAX_TTL_MS / 1000
DEFAULT_RETRY = object_pb2.DEFAULT_RETRY_MS / 1000
RECEIPT_LIFE = object_pb2.RECEIPT_MS / 1000
LINK_CHECK = object_pb2.LINK_CHECK_MS / 1000
MAX_RETRY = object_pb2.MAX_RETRY_MS / 1000
STOP_GAP = object_pb2.STOP_GAP_MS / 1000
ATTEMPT_LIMIT = object_pb2.ATTEMPT_MS / 1000
TIMEOUT_GRACE = object_pb2.TIMEOUT_GRACE_MS / 1000
SETTLED_CONNECTION = object_pb2.SETTLED_CONNECTION_MS / 1000
STORE_GRACE = object_pb2.STORE_GRACE_MS / 1000
AGE_RESOLUTION = object_pb2.AGE_RESOLUTION_MS / 1000
RENEW_PAUSE = object_pb2.RENEW_PAUSE_MS / 1000


def boot_time() -> float:
    """Read a clock that, unlike `time.monotonic`, runs on in a suspended host or under freezegun."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
