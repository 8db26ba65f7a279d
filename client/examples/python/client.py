"""Connecting and retrying, for the worker and the waiter."""

import os
import sys
import time
from pathlib import Path
from typing import Callable, TypeVar

import grpc

from convene.v1.wait_group_pb2_grpc import WaitGroupServiceStub

T = TypeVar("T")


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"set {name}")


def connect() -> WaitGroupServiceStub:
    """$CONVENE_SERVER is unix:PATH, or HOST:PORT with mutual TLS."""
    target = setting("CONVENE_SERVER")
    options = [
        ("grpc.keepalive_time_ms", 5000),
        ("grpc.keepalive_timeout_ms", 5000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
    if target.startswith("unix:"):
        return WaitGroupServiceStub(grpc.insecure_channel(target, options))
    ca, key, cert = (
        Path(setting(f"CONVENE_TLS_{name}")).read_bytes()
        for name in ("CA", "KEY", "CERT")
    )
    tls = grpc.ssl_channel_credentials(ca, key, cert)
    return WaitGroupServiceStub(grpc.secure_channel(target, tls, options))


def retry(call: Callable[[float], T], deadline: float) -> T:
    """Repeats `call(seconds left)` while the daemon is unavailable."""
    while True:
        try:
            return call(deadline - time.monotonic())
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
        time.sleep(0.1)


def run(main: Callable[[], None]) -> None:
    """Ends the program with the daemon's message if a call fails."""
    try:
        main()
    except grpc.RpcError as error:
        sys.exit(error.details())
