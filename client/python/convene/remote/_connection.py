"""The channel to one daemon."""

import functools
import math
import os
import ssl
import threading
from collections.abc import Callable
from queue import SimpleQueue
from time import monotonic
from typing import Any
from urllib.parse import quote

import grpc
from google.protobuf.message import Message

from convene._errors import InvalidArgument, PermissionDenied, message_about
from convene.remote._call import Call, Failed
from convene.remote._options import Settings, is_socket
from convene.remote._wire import METHODS

_STATUS_BYTES = 1 << 20  # Room for a whole report in a call's status.
_METADATA = (("convene-status-bytes", str(_STATUS_BYTES)),)

_CHANNEL_OPTIONS = [
    # A cut link is noticed within 10 s: soon enough to resume a wait, which the daemon keeps for 60 s.
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, the time that one try at connecting may take.
    ("grpc.min_reconnect_backoff_ms", 4000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_metadata_size", 2 * _STATUS_BYTES),
    ("grpc.max_receive_message_length", 64 << 20),
]


@functools.cache
def _grpc_thread() -> SimpleQueue[Callable[[], None]]:
    """Start the thread that makes all calls into grpcio, which hangs if Ctrl-C interrupts it halfway."""
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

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
        self._sent: dict[Call, tuple[Any, grpc.Channel]] = {}

    def send(self, call: Call, request: Message, deadline: float) -> None:
        """Begin the call that takes this type of request. `release` it afterwards."""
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
        if self._tls and (hung_up or any(words in error for words in ("certificate", "handshake", "verif"))):
            return "check that each side's certificate is current, trusted by the other, and names its host"
        if hung_up and not is_socket(self.address):
            return "the daemon hung up, as it does when it wants TLS: give the TLS files"
        return "start convened, or check the address"

    def _send(self, call: Call, path: str, response: Any, payload: bytes, deadline: float) -> None:
        try:
            channel: Any = self._channel or self._connect()
            self._channel = channel
            timeout = None if deadline == math.inf else deadline - monotonic()
            future = channel.unary_unary(path, None, response.FromString).future(payload, timeout, _METADATA)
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
        return grpc.secure_channel(target, _read_credentials(*self._tls), _CHANNEL_OPTIONS)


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
