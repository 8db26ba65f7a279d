from convene.v1 import object_pb2 as _object_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AddRequest(_message.Message):
    __slots__ = ["delta", "name", "request_id"]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    delta: int
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., delta: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class AddResponse(_message.Message):
    __slots__ = ["count"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class AttachRequest(_message.Message):
    __slots__ = ["attempt", "lease", "reconnect_within"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    RECONNECT_WITHIN_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    lease: str
    reconnect_within: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., reconnect_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., attempt: _Optional[int] = ...) -> None: ...

class AttachResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ClaimRequest(_message.Message):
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

class ClaimResponse(_message.Message):
    __slots__ = ["lease", "ttl"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    lease: str
    ttl: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ClearFailuresRequest(_message.Message):
    __slots__ = ["name", "request_id"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class ClearFailuresResponse(_message.Message):
    __slots__ = ["failures"]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    failures: _containers.RepeatedCompositeFieldContainer[_object_pb2.Failure]
    def __init__(self, failures: _Optional[_Iterable[_Union[_object_pb2.Failure, _Mapping]]] = ...) -> None: ...

class CreateRequest(_message.Message):
    __slots__ = ["count", "exist_ok", "limit", "linger", "members", "name", "replace_within", "request_id"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    count: int
    exist_ok: bool
    limit: int
    linger: _duration_pb2.Duration
    members: _containers.RepeatedScalarFieldContainer[str]
    name: str
    replace_within: _duration_pb2.Duration
    request_id: str
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., exist_ok: bool = ..., request_id: _Optional[str] = ..., members: _Optional[_Iterable[str]] = ..., limit: _Optional[int] = ..., replace_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class CreateResponse(_message.Message):
    __slots__ = ["name", "replace_within"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    name: str
    replace_within: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., replace_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class DoneRequest(_message.Message):
    __slots__ = ["name", "request_id"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DoneResponse(_message.Message):
    __slots__ = ["count"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class ExpectRequest(_message.Message):
    __slots__ = ["label", "name", "request_id"]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    label: str
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., label: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class ExpectResponse(_message.Message):
    __slots__ = ["count"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    count: int
    def __init__(self, count: _Optional[int] = ...) -> None: ...

class FinishRequest(_message.Message):
    __slots__ = ["error", "lease"]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    error: str
    lease: str
    def __init__(self, lease: _Optional[str] = ..., error: _Optional[str] = ...) -> None: ...

class FinishResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Outstanding(_message.Message):
    __slots__ = ["count", "holders", "kind", "missing", "name", "unclaimed", "vacancies"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    UNCLAIMED_FIELD_NUMBER: _ClassVar[int]
    VACANCIES_FIELD_NUMBER: _ClassVar[int]
    count: int
    holders: _containers.RepeatedCompositeFieldContainer[_object_pb2.Holder]
    kind: _object_pb2.Kind
    missing: _containers.RepeatedScalarFieldContainer[str]
    name: str
    unclaimed: int
    vacancies: _containers.RepeatedCompositeFieldContainer[_object_pb2.Failure]
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., unclaimed: _Optional[int] = ..., holders: _Optional[_Iterable[_Union[_object_pb2.Holder, _Mapping]]] = ..., missing: _Optional[_Iterable[str]] = ..., kind: _Optional[_Union[_object_pb2.Kind, str]] = ..., vacancies: _Optional[_Iterable[_Union[_object_pb2.Failure, _Mapping]]] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ["leases"]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    leases: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, leases: _Optional[_Iterable[str]] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ["expired"]
    EXPIRED_FIELD_NUMBER: _ClassVar[int]
    expired: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, expired: _Optional[_Iterable[str]] = ...) -> None: ...

class StartRequest(_message.Message):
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

class StartResponse(_message.Message):
    __slots__ = ["lease", "ttl"]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    lease: str
    ttl: _duration_pb2.Duration
    def __init__(self, lease: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class TaskFailures(_message.Message):
    __slots__ = ["failure_count", "failures", "kind", "missing", "unclaimed"]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_COUNT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    UNCLAIMED_FIELD_NUMBER: _ClassVar[int]
    failure_count: int
    failures: _containers.RepeatedCompositeFieldContainer[_object_pb2.Failure]
    kind: _object_pb2.Kind
    missing: _containers.RepeatedScalarFieldContainer[str]
    unclaimed: int
    def __init__(self, failures: _Optional[_Iterable[_Union[_object_pb2.Failure, _Mapping]]] = ..., failure_count: _Optional[int] = ..., unclaimed: _Optional[int] = ..., missing: _Optional[_Iterable[str]] = ..., kind: _Optional[_Union[_object_pb2.Kind, str]] = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ["appear_timeout", "fail_fast", "keep_going", "name", "request_id", "timeout", "until_failure"]
    APPEAR_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    FAIL_FAST_FIELD_NUMBER: _ClassVar[int]
    KEEP_GOING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FAILURE_FIELD_NUMBER: _ClassVar[int]
    appear_timeout: _duration_pb2.Duration
    fail_fast: bool
    keep_going: bool
    name: str
    request_id: str
    timeout: _duration_pb2.Duration
    until_failure: bool
    def __init__(self, name: _Optional[str] = ..., fail_fast: bool = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., appear_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., keep_going: bool = ..., until_failure: bool = ...) -> None: ...

class WaitResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...
