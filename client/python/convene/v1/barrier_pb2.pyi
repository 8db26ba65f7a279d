from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ArriveAndDropRequest(_message.Message):
    __slots__ = ["lease"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    lease: str
    def __init__(self, lease: _Optional[str] = ...) -> None: ...

class ArriveAndDropResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ArriveRequest(_message.Message):
    __slots__ = ["lease", "phase", "timeout"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    lease: str
    phase: int
    timeout: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., phase: _Optional[int] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ArriveResponse(_message.Message):
    __slots__ = ["replacements"]
    REPLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    replacements: int
    def __init__(self, replacements: _Optional[int] = ...) -> None: ...

class CreateBarrierRequest(_message.Message):
    __slots__ = ["exist_ok", "linger", "members", "name", "parties", "process_age", "replace_within", "request_id"]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTIES_FIELD_NUMBER: _ClassVar[int]
    PROCESS_AGE_FIELD_NUMBER: _ClassVar[int]
    REPLACE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    exist_ok: bool
    linger: _duration_pb2.Duration
    members: _containers.RepeatedScalarFieldContainer[str]
    name: str
    parties: int
    process_age: _duration_pb2.Duration
    replace_within: _duration_pb2.Duration
    request_id: str
    def __init__(self, name: _Optional[str] = ..., parties: _Optional[int] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., exist_ok: bool = ..., request_id: _Optional[str] = ..., members: _Optional[_Iterable[str]] = ..., process_age: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., replace_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class CreateBarrierResponse(_message.Message):
    __slots__ = ["name", "replace_within"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    name: str
    replace_within: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., replace_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class JoinRequest(_message.Message):
    __slots__ = ["appear_timeout", "label", "name", "request_id", "timeout", "ttl"]
    APPEAR_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    appear_timeout: _duration_pb2.Duration
    label: str
    name: str
    request_id: str
    timeout: _duration_pb2.Duration
    ttl: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., appear_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class JoinResponse(_message.Message):
    __slots__ = ["lease", "phase", "replacements", "ttl"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENTS_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    lease: str
    phase: int
    replacements: int
    ttl: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., phase: _Optional[int] = ..., replacements: _Optional[int] = ...) -> None: ...
