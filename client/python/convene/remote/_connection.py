"""The channel to one daemon."""

import functools
import importlib
import math
import os
import ssl
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from convene._errors import InvalidArgument, PermissionDenied, message_about
from convene.remote._call import Call, Failed
from convene.remote._options import Settings, is_socket
from convene.remote._rules import ATTEMPT_LIMIT, boot_time
from convene.remote._wire import METHODS
from convene.v1.object_pb2 import MAX_MESSAGE_BYTES, STATUS_BYTES

_LONGEST_TIMEOUT_MS = 99_999_999  # The header has eight digits.

_CHANNEL_OPTIONS = [
    # A cut link is noticed within 10 s: soon enough to resume a wait, which the daemon keeps for 60 s.
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, the time that one try at connecting may take.
    ("grpc.min_reconnect_backoff_ms", int(1000 * (ATTEMPT_LIMIT - 1))),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_metadata_size", 2 * STATUS_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
]


@functools.cache
def _grpc_thread() -> SimpleQueue[Callable[[], None]]:
    """Start the thread that makes all calls into grpcio, which hangs if Ctrl-C interrupts it halfway."""
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
        # grpcio's own threads are then greenlets, which would block all others.
        importlib.import_module("grpc.experimental.gevent").init_gevent()

    def work() -> None:
        while True:
            jobs.get()()

    threading.Thread(target=work, name="convene calls", daemon=True).start()
    return jobs


class Connection:
    """A channel that is made when needed, and made again after it fails.

    Left to itself, gRPC would back off for up to two minutes, and keep an old certificate.
    """

    def __init__(self, address: str, settings: Settings) -> None:
        self.address = address
        self._tls = () if is_socket(address) else settings.tls
        self._jobs = _grpc_thread()
        # Only jobs touch these.
        self._channel: grpc.Channel | None = None
        self._credentials: grpc.ChannelCredentials | None = None
        self._sent: dict[Call, tuple[Any, grpc.Channel]] = {}

    def send(self, call: Call, request: Message, deadline: float) -> None:
        """Begin the call that takes this type of request. Tell the daemon the `deadline`.

        The caller must `release` the call afterwards, and by the deadline.
        """
        method, payload = METHODS[request.DESCRIPTOR.name], request.SerializeToString()
        self._jobs.put(functools.partial(self._send, call, *method, payload, deadline))

    def release(self, call: Call) -> None:
        """Cancel the call unless it has ended. If it found its channel broken, close that."""
        self._jobs.put(functools.partial(self._release, call))

    def check_permission(self) -> None:
        """Raise if no repeat can help, because the socket is closed to this user."""
        if not is_socket(self.address):
            return
        try:
            os.stat(self.address)
            allowed = os.access(self.address, os.W_OK, effective_ids=True)
        except OSError as error:
            allowed = not isinstance(error, PermissionError)
        if not allowed:
            cure = "this user may not use the daemon's socket; join the group that may write its directory"
            raise PermissionDenied(message_about(self.address, cure))

    def cure_for(self, error: str) -> str:
        """Say what to do about a failure to connect. gRPC has only words for the causes."""
        error = error.lower()
        hung_up = any(words in error for words in ("closed", "reset by peer", "broken pipe", "end of tcp"))
        if "dns" in error or "resolv" in error:
            return "check the host's name"
        # A daemon sees this client's certificate only after the client has read all of the handshake.
        if any(words in error for words in ("timed out", "timeout", "deadline", "handshake read failed")):
            return "the daemon is silent: check that it is not stopped or overloaded, and the link to it"
        if self._tls and (hung_up or any(words in error for words in ("certificate", "handshake", "verif"))):
            return "check that each side's certificate is current, trusted by the other, and names its host"
        if hung_up and not is_socket(self.address):
            return "the daemon hung up, as it does when it wants TLS: give the TLS files"
        return "start convened, or check the address"

    def _send(self, call: Call, path: str, response: Any, payload: bytes, deadline: float) -> None:
        try:
            channel: Any = self._channel or self._connect()
            self._channel = channel
            metadata = [("convene-status-bytes", str(STATUS_BYTES))]
            # Not as grpcio's `timeout`, which it adds to `time.time()`, and a test may have frozen that.
            if (left_ms := 1000 * (deadline - boot_time())) < _LONGEST_TIMEOUT_MS:
                metadata.append(("grpc-timeout", f"{max(math.ceil(left_ms), 1)}m"))
            if path.endswith("/Attach"):  # Only a stream shows its headers before its end.
                future = channel.unary_stream(path)(payload, None, metadata)
                threading.Thread(target=call.await_headers, args=(future,), daemon=True).start()
            else:
                future = channel.unary_unary(path, None, response.FromString).future(payload, None, metadata)
        except Exception as error:
            call.end(error)
            return
        self._sent[call] = future, channel
        future.add_done_callback(lambda ended: call.end(_outcome_of(ended)))

    def _release(self, call: Call) -> None:
        if call not in self._sent:
            return
        future, channel = self._sent.pop(call)
        future.cancel()
        if isinstance(call.outcome, Failed) and call.outcome.is_broken_link() and channel is self._channel:
            self._channel = None
            channel.close()  # Other calls on it are repeated by their callers.

    def _connect(self) -> grpc.Channel:
        if is_socket(self.address):
            options = [*_CHANNEL_OPTIONS, ("grpc.default_authority", "localhost")]
            return grpc.insecure_channel(f"unix:{quote(os.fsencode(self.address))}", options)
        target = f"dns:///{quote(self.address, safe='[]:')}"
        if not self._tls:
            return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        try:
            self._credentials = _read_credentials(*self._tls)
        except InvalidArgument:
            if self._credentials is None:  # Otherwise the files are being replaced, one by one.
                raise
        return grpc.secure_channel(target, self._credentials, _CHANNEL_OPTIONS)


def _outcome_of(future: Any) -> object:
    if future.code() == grpc.StatusCode.OK:
        return future.result()
    details = dict(future.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    return Failed(future.code(), future.details() or future.code().name, details)


def _read_credentials(certificate: str, key: str, authority: str) -> grpc.ChannelCredentials:
    def read(path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    try:
        pems = read(authority) if authority else None, read(key), read(certificate)
        # gRPC would only log that the files are bad, and fail every call.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_cert_chain(certificate, key, password="")
        if authority:
            context.load_verify_locations(authority)
    except OSError as error:
        cure = "give a PEM certificate, its key without a password, and the authority's PEM certificate"
        raise InvalidArgument(f"the TLS files cannot be used: {error}; {cure}") from None
    return grpc.ssl_channel_credentials(*pems)
