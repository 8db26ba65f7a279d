"""Claims a unit of a group and runs a command as that task.

Usage: worker.py GROUP LABEL COMMAND...
"""

import os
import subprocess
import sys
import threading
import time
import uuid

import grpc

from client import connect, retry, run
from convene.v1 import wait_group_pb2 as pb
from convene.v1.wait_group_pb2_grpc import WaitGroupServiceStub

TTL = int(os.environ.get("LEASE_SECONDS", "10"))


def renew(stub: WaitGroupServiceStub, lease: str, confirmed: float) -> None:
    """Returns once the lease is lost, by the daemon's word or our clock."""
    request = pb.RenewRequest(leases=[lease])

    def attempt(left: float) -> tuple[float, pb.RenewResponse]:
        sent = time.monotonic()
        return sent, stub.Renew(request, timeout=left, wait_for_ready=True)

    while True:
        time.sleep(max(0, confirmed + TTL / 3 - time.monotonic()))
        try:
            confirmed, renewed = retry(attempt, confirmed + TTL)
        except grpc.RpcError:
            return
        if renewed.expired:
            return


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    group, label, *command = sys.argv[1:]
    stub = connect()

    # The request id makes a repeat return the same lease.
    claim = pb.ClaimRequest(
        name=group, label=label, request_id=str(uuid.uuid4())
    )
    claim.ttl.FromSeconds(TTL)
    asked = time.monotonic()
    lease = retry(
        lambda left: stub.Claim(claim, timeout=left, wait_for_ready=True),
        asked + TTL,
    ).lease

    lost = threading.Event()
    error = ""
    try:
        work = subprocess.Popen(command)

        def guard() -> None:
            renew(stub, lease, asked)
            lost.set()
            work.kill()

        threading.Thread(target=guard, daemon=True).start()
        if work.wait() != 0:
            error = f"exit status {work.returncode}"
    except OSError as cause:
        error = str(cause)
    if lost.is_set():
        sys.exit("the lease was lost")

    finish = pb.FinishRequest(lease=lease, error=error)
    retry(
        lambda left: stub.Finish(finish, timeout=left, wait_for_ready=True),
        time.monotonic() + TTL,
    )
    sys.exit(error or 0)


if __name__ == "__main__":
    run(main)
