"""How to reach a daemon."""

import os
import re
from typing import NamedTuple, TypedDict

from convene import _core
from convene._api import Duration, Path
from convene._errors import InvalidArgument
from convene.remote._rules import DEFAULT_RETRY, DEFAULT_TTL, MAX_RETRY, MAX_TTL

SOCKET_NAME = ".convened.sock"


class Tls(NamedTuple):
    """PEM files for mutual TLS. Without an `authority`, the daemon's certificate must be publicly trusted."""

    certificate: Path
    key: Path
    authority: Path | None = None


class Options(TypedDict, total=False):
    """The keywords that every factory and function takes."""

    address: Path
    """HOST:PORT, the path of a daemon's socket or directory, or a comma-separated list to fail over between.
    By default $CONVENE_SERVER, else the socket in the default directory."""
    tls: Tls | None
    """HOST:PORT needs either this or `insecure`. By default $CONVENE_TLS_CERT, $CONVENE_TLS_KEY and
    $CONVENE_TLS_CA. If the files are replaced, the next connection uses the new ones."""
    insecure: bool
    """Use TCP without TLS."""
    ttl: Duration
    """How long after this process dies or is cut off its leases are lost. 10 s by default, at most 24 h."""
    retry_for: Duration
    """How long a call keeps trying while no daemon answers. 10 s by default, at most 45 s."""
    reconnect_within: Duration | None
    """If the connection is closed, as when this process is killed, and it has not come back within this time,
    its tasks and members are lost at once. Each then takes a thread. By default they last their `ttl`."""


class Settings(NamedTuple):
    """Checked options, which mean the same in every process. An address is HOST:PORT or an absolute path."""

    addresses: tuple[str, ...]
    tls: tuple[str, ...]  # Certificate, key and authority; or empty.
    ttl: float
    retry_for: float
    reconnect_within: float | None


def settings_of(options: Options) -> Settings:
    """Check the options, and fill in the defaults."""
    for keyword in options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {keyword!r}")
    ttl = _core.seconds(options.get("ttl", DEFAULT_TTL))
    if not 0 < ttl <= MAX_TTL:
        raise InvalidArgument("the ttl is out of range; give more than zero, up to 24 h")
    retry_for = _core.seconds(options.get("retry_for", DEFAULT_RETRY))
    if not 0 <= retry_for <= MAX_RETRY:
        raise InvalidArgument("the time to retry for is out of range; give zero to 45 s")
    within = None if (given := options.get("reconnect_within")) is None else _core.seconds(given)
    if within is not None and within < 0:
        raise InvalidArgument("the time to reconnect within is negative; give zero or more")

    listed = os.fsdecode(options.get("address") or os.environ.get("CONVENE_SERVER", ""))
    entries = listed.split(",") if listed else [f"unix:{os.fsdecode(_core.locate(b''))}/{SOCKET_NAME}"]
    addresses = tuple(_parse_address(entry.strip()) for entry in entries)

    tls = options.get("tls")
    if tls is not None and not isinstance(tls, Tls):
        raise TypeError(f"tls must be a convene.remote.Tls, not {type(tls).__name__}")
    named = [os.environ.get(f"CONVENE_TLS_{part}", "") for part in ("CERT", "KEY", "CA")]
    if tls is None and any(named) and not options.get("insecure"):
        tls = Tls(*named)
    tcp = [address for address in addresses if not is_socket(address)]
    if tcp and tls and options.get("insecure"):
        raise InvalidArgument(f"{tcp[0]}: both TLS and insecure are asked for; choose one")
    if tcp and not tls and not options.get("insecure"):
        raise InvalidArgument(f"{tcp[0]}: TCP needs mutual TLS; give tls=Tls(...), or insecure=True")
    files = tuple(os.path.abspath(os.fsdecode(file)) if file else "" for file in tls) if tls and tcp else ()
    return Settings(addresses, files, ttl, retry_for, within)


def is_socket(address: str) -> bool:
    """Tell a unix socket from HOST:PORT."""
    return address.startswith("/")


def _parse_address(text: str) -> str:
    def refuse(cause: str) -> InvalidArgument:
        cure = "give HOST:PORT, [IPV6]:PORT, or the path of a daemon's socket"
        return InvalidArgument(f'the address "{_core.printable(text)}" {cause}; {cure}')

    prefixed = text.startswith("unix:")
    if not prefixed and "://" in text:
        raise refuse("is a URL")
    if not prefixed and "/" not in text:
        parts = re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]+):([0-9]{1,5})", text)
        if parts is None or not 0 < int(parts[2]) < 65536:
            raise refuse("has no host with a port from 1 to 65535")
        return text
    path = os.path.abspath(text.removeprefix("unix:"))
    if os.path.isdir(path) or not (prefixed or os.path.exists(path) or path.endswith(".sock")):
        path = os.path.join(path, SOCKET_NAME)
    if "\0" in path or len(os.fsencode(path)) > 107:
        raise refuse("is not a path of at most 107 bytes, as a socket's must be")
    return "/" + path.lstrip("/")
