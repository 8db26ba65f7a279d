from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AcquireRequest(_message.Message):
    __slots__ = ["appear_timeout", "label", "name", "request_id", "slots", "timeout", "ttl"]
    APPEAR_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    appear_timeout: _duration_pb2.Duration
    label: str
    name: str
    request_id: str
    slots: int
    timeout: _duration_pb2.Duration
    ttl: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., appear_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., slots: _Optional[int] = ...) -> None: ...

class AcquireResponse(_message.Message):
    __slots__ = ["lease", "slot", "slots", "token", "ttl"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    lease: str
    slot: int
    slots: _containers.RepeatedScalarFieldContainer[int]
    token: int
    ttl: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., slot: _Optional[int] = ..., token: _Optional[int] = ..., slots: _Optional[_Iterable[int]] = ...) -> None: ...

class CreateSemaphoreRequest(_message.Message):
    __slots__ = ["exist_ok", "linger", "name", "request_id", "slots"]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    exist_ok: bool
    linger: _duration_pb2.Duration
    name: str
    request_id: str
    slots: int
    def __init__(self, name: _Optional[str] = ..., slots: _Optional[int] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., exist_ok: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class CreateSemaphoreResponse(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...
