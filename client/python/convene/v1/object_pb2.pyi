from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

AGE_RESOLUTION_MS: ClientRule
ATTEMPT_MS: ClientRule
CLIENT_RULE_UNSPECIFIED: ClientRule
DEFAULT_RETRY_MS: ClientRule
DEFAULT_TTL_MS: ClientRule
DESCRIPTOR: _descriptor.FileDescriptor
KIND_BARRIER: Kind
KIND_COND: Kind
KIND_MUTEX: Kind
KIND_QUEUE: Kind
KIND_SEMAPHORE: Kind
KIND_SHARED: Kind
KIND_UNSPECIFIED: Kind
KIND_WAIT_GROUP: Kind
LINK_CHECK_MS: ClientRule
MAX_LEASES_PER_RENEW: ClientRule
MAX_MESSAGE_BYTES: ClientRule
MAX_RETRY_MS: ClientRule
MAX_TTL_MS: ClientRule
RECEIPT_MS: ClientRule
RENEW_PAUSE_MS: ClientRule
SETTLED_CONNECTION_MS: ClientRule
STATUS_BYTES: ClientRule
STOP_GAP_MS: ClientRule
STORE_GRACE_MS: ClientRule
TIMEOUT_GRACE_MS: ClientRule

class Failure(_message.Message):
    __slots__ = ["address", "label", "lost", "pid", "reason", "time"]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    address: str
    label: str
    lost: bool
    pid: int
    reason: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, pid: _Optional[int] = ..., label: _Optional[str] = ..., reason: _Optional[str] = ..., lost: bool = ..., address: _Optional[str] = ..., time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetObjectRequest(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class GetStoreRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Holder(_message.Message):
    __slots__ = ["address", "fingerprint", "label", "pid", "slot", "slots", "start_time", "tasks"]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    address: str
    fingerprint: int
    label: str
    pid: int
    slot: int
    slots: _containers.RepeatedScalarFieldContainer[int]
    start_time: _timestamp_pb2.Timestamp
    tasks: int
    def __init__(self, pid: _Optional[int] = ..., label: _Optional[str] = ..., tasks: _Optional[int] = ..., address: _Optional[str] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., slot: _Optional[int] = ..., fingerprint: _Optional[int] = ..., slots: _Optional[_Iterable[int]] = ...) -> None: ...

class ListObjectsRequest(_message.Message):
    __slots__ = ["page_size", "page_token"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListObjectsResponse(_message.Message):
    __slots__ = ["next_page_token", "objects"]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    OBJECTS_FIELD_NUMBER: _ClassVar[int]
    next_page_token: str
    objects: _containers.RepeatedCompositeFieldContainer[Object]
    def __init__(self, objects: _Optional[_Iterable[_Union[Object, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class Object(_message.Message):
    __slots__ = ["count", "failure_count", "failures", "holders", "kind", "linger", "missing", "name", "phase", "replace_within", "size", "unclaimed", "vacancies", "waiters", "waiting"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_COUNT_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    REPLACE_WITHIN_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    UNCLAIMED_FIELD_NUMBER: _ClassVar[int]
    VACANCIES_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    count: int
    failure_count: int
    failures: _containers.RepeatedCompositeFieldContainer[Failure]
    holders: _containers.RepeatedCompositeFieldContainer[Holder]
    kind: Kind
    linger: _duration_pb2.Duration
    missing: _containers.RepeatedScalarFieldContainer[str]
    name: str
    phase: int
    replace_within: _duration_pb2.Duration
    size: int
    unclaimed: int
    vacancies: _containers.RepeatedCompositeFieldContainer[Failure]
    waiters: int
    waiting: _containers.RepeatedCompositeFieldContainer[Waiter]
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[Kind, str]] = ..., count: _Optional[int] = ..., unclaimed: _Optional[int] = ..., waiters: _Optional[int] = ..., holders: _Optional[_Iterable[_Union[Holder, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ..., failure_count: _Optional[int] = ..., waiting: _Optional[_Iterable[_Union[Waiter, _Mapping]]] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., missing: _Optional[_Iterable[str]] = ..., size: _Optional[int] = ..., phase: _Optional[int] = ..., replace_within: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., vacancies: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ...) -> None: ...

class RemoveObjectRequest(_message.Message):
    __slots__ = ["name", "request_id"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class RemoveObjectResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ResizeRequest(_message.Message):
    __slots__ = ["kind", "name", "request_id", "size"]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    kind: Kind
    name: str
    request_id: str
    size: int
    def __init__(self, name: _Optional[str] = ..., size: _Optional[int] = ..., request_id: _Optional[str] = ..., kind: _Optional[_Union[Kind, str]] = ...) -> None: ...

class ResizeResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Store(_message.Message):
    __slots__ = ["id"]
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Waiter(_message.Message):
    __slots__ = ["daemon", "fingerprint", "label", "pid", "start_time"]
    DAEMON_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    daemon: bool
    fingerprint: int
    label: str
    pid: int
    start_time: _timestamp_pb2.Timestamp
    def __init__(self, pid: _Optional[int] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., daemon: bool = ..., fingerprint: _Optional[int] = ..., label: _Optional[str] = ...) -> None: ...

class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class ClientRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
