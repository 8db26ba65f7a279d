"""What remote objects of all kinds share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, Unpack

from convene import _api
from convene._api import Duration
from convene._errors import Incompatible, NotFound, Removed, Unavailable, WrongKind, message_about
from convene._status import Kind, Status
from convene.remote import _wire
from convene.remote._options import Options, Settings, settings_of
from convene.remote._session import Session, session_for
from convene.remote._steps import Steps, run, run_async
from convene.v1 import object_pb2

T = TypeVar("T")
_Find = Callable[[Settings, str], Steps[T]]

_MAY_APPEAR = (NotFound, Removed, Unavailable)


class Handle(_api.Handle):
    """A remote handle is only a name. It does not keep its object alive, though calls and leases do."""

    _kind: ClassVar[Kind]

    def __init__(self, settings: Settings, name: str, size: int) -> None:
        self._settings = settings
        self._object = name
        self._known_size = size

    @classmethod
    def open(cls, name: str, *, appear_timeout: Duration | None = 0, **options: Unpack[Options]) -> Self:
        """Open the object. Wait `appear_timeout` for its name, and for a daemon that is not up yet."""
        return cls._open(cls._find, name, appear_timeout, options)

    @classmethod
    async def open_async(
        cls, name: str, *, appear_timeout: Duration | None = 0, **options: Unpack[Options]
    ) -> Self:
        """Do as `open`, under asyncio."""
        return await cls._open_async(cls._find, name, appear_timeout, options)

    @staticmethod
    def _open(find: _Find[T], name: str, timeout: Duration | None, options: Options) -> T:
        settings = _settings_to_open(name, options)
        return _api.await_name(lambda: run(find(settings, name)), timeout, _MAY_APPEAR)

    @staticmethod
    async def _open_async(find: _Find[T], name: str, timeout: Duration | None, options: Options) -> T:
        settings = _settings_to_open(name, options)
        return await _api.await_name_async(lambda: run_async(find(settings, name)), timeout, _MAY_APPEAR)

    @classmethod
    def _make(
        cls,
        request: Any,
        name: str,
        exist_ok: bool,
        linger: Duration | None,
        size: int,
        options: Options,
        replace_within: Duration | None = None,
    ) -> Self:
        """Fill in what all requests to create have, and send it. Only `create` may leave the name out."""
        settings = settings_of(options)
        request.name = name if name == "" and not exist_ok else _wire.name_of(name)
        request.exist_ok = exist_ok
        request.request_id = _wire.new_request_id()
        if linger is not None:
            request.linger.CopyFrom(_wire.duration_of(linger))
        if replace_within is not None:
            request.replace_within.CopyFrom(_wire.duration_of(replace_within))
        made = run(session_for(settings, name).call(request, name))
        if replace_within and not made.HasField("replace_within"):
            cause = "the daemon is too old for replace_within, and has ignored it; upgrade convened"
            raise Incompatible(message_about(made.name, cause))
        return cls(settings, made.name, size)

    @classmethod
    def _find(cls, settings: Settings, name: str) -> Steps[Self]:
        found = yield from _look_at(settings, name)
        if found.kind != cls._kind:
            raise WrongKind(message_about(name, f"it is a {found.kind}, not a {cls._kind}; use another name"))
        return cls(settings, name, found.size)

    def _session(self) -> Session:
        return session_for(self._settings, self._object)

    def _call(self, request: Any) -> Any:
        """Make a call on this object that takes effect once."""
        request.name = self._object
        request.request_id = _wire.new_request_id()
        return run(self._session().call(request, self._object))

    def _name(self) -> str:
        return self._object

    def _resize(self, size: int) -> None:
        kind = object_pb2.KIND_SEMAPHORE if self._kind == Kind.SEMAPHORE else object_pb2.KIND_WAIT_GROUP
        self._call(object_pb2.ResizeRequest(size=_wire.integer_of(size), kind=kind))

    def _size(self) -> int:
        return self._known_size

    def _status(self) -> Status:
        return run(_look_at(self._settings, self._object))

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} at {','.join(self._settings.addresses)}>"


def _settings_to_open(name: str, options: Options) -> Settings:
    """Raise now what no wait for the name can mend."""
    settings = settings_of(options)
    session_for(settings, _wire.name_of(name))
    return settings


def _look_at(settings: Settings, name: str) -> Steps[Status]:
    found = yield from session_for(settings, name).call(object_pb2.GetObjectRequest(name=name), name)
    return _wire.status_of(found)


def _call(request: Any, name: str, options: Options) -> Any:
    return run(session_for(settings_of(options), name).call(request, name))


def status(name: str, **options: Unpack[Options]) -> Status:
    """Look at an object of any kind. Looking does not prolong its life."""
    return run(_look_at(settings_of(options), _wire.name_of(name)))


def remove(name: str, **options: Unpack[Options]) -> None:
    """End an object of any kind at once. Its waiters raise Removed, and its leases are lost."""
    request = object_pb2.RemoveObjectRequest(name=_wire.name_of(name), request_id=_wire.new_request_id())
    _call(request, name, options)


def list_objects(**options: Unpack[Options]) -> list[Status]:
    """Give the status of every living object, sorted by name."""
    request = object_pb2.ListObjectsRequest(page_size=1000)
    statuses: list[Status] = []
    while True:
        page = _call(request, "", options)
        statuses += map(_wire.status_of, page.objects)
        if not page.next_page_token:
            return statuses
        request.page_token = page.next_page_token
