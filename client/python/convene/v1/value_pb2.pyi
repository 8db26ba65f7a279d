from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AwaitSignalRequest(_message.Message):
    __slots__ = ["name", "request_id", "timeout"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    request_id: str
    timeout: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., request_id: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class AwaitSignalResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class CreateCondRequest(_message.Message):
    __slots__ = ["exist_ok", "linger", "name", "request_id"]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    exist_ok: bool
    linger: _duration_pb2.Duration
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., exist_ok: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class CreateCondResponse(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class CreateSharedRequest(_message.Message):
    __slots__ = ["alignment", "exist_ok", "initial", "linger", "name", "request_id"]
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    EXIST_OK_FIELD_NUMBER: _ClassVar[int]
    INITIAL_FIELD_NUMBER: _ClassVar[int]
    LINGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    alignment: int
    exist_ok: bool
    initial: bytes
    linger: _duration_pb2.Duration
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., initial: _Optional[bytes] = ..., alignment: _Optional[int] = ..., linger: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., exist_ok: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class CreateSharedResponse(_message.Message):
    __slots__ = ["name"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class GetValueRequest(_message.Message):
    __slots__ = ["alignment", "appear_timeout", "name", "other_than", "size", "timeout"]
    ALIGNMENT_FIELD_NUMBER: _ClassVar[int]
    APPEAR_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OTHER_THAN_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    alignment: int
    appear_timeout: _duration_pb2.Duration
    name: str
    other_than: int
    size: int
    timeout: _duration_pb2.Duration
    def __init__(self, name: _Optional[str] = ..., size: _Optional[int] = ..., alignment: _Optional[int] = ..., other_than: _Optional[int] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., appear_timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class GetValueResponse(_message.Message):
    __slots__ = ["digest", "value"]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    digest: int
    value: bytes
    def __init__(self, value: _Optional[bytes] = ..., digest: _Optional[int] = ...) -> None: ...

class SetValueRequest(_message.Message):
    __slots__ = ["expected", "name", "request_id", "value"]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    expected: int
    name: str
    request_id: str
    value: bytes
    def __init__(self, name: _Optional[str] = ..., value: _Optional[bytes] = ..., expected: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class SetValueResponse(_message.Message):
    __slots__ = ["stored"]
    STORED_FIELD_NUMBER: _ClassVar[int]
    stored: bool
    def __init__(self, stored: bool = ...) -> None: ...

class SignalRequest(_message.Message):
    __slots__ = ["all", "name", "request_id"]
    ALL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    all: bool
    name: str
    request_id: str
    def __init__(self, name: _Optional[str] = ..., all: bool = ..., request_id: _Optional[str] = ...) -> None: ...

class SignalResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...
