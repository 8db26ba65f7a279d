"""Waits up to an hour for a group, and says who failed.

Usage: waiter.py GROUP
"""

import sys
import time
import uuid

from client import connect, retry, run
from convene.v1 import wait_group_pb2 as pb


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    stub = connect()
    # The request id makes a repeat resume the same wait.
    wait = pb.WaitRequest(name=sys.argv[1], request_id=str(uuid.uuid4()))
    retry(
        lambda left: stub.Wait(wait, timeout=left, wait_for_ready=True),
        time.monotonic() + 3600,
    )


if __name__ == "__main__":
    run(main)
