"""Between the daemon's messages and Python's values."""

import math
import operator
import uuid
from collections.abc import Iterable
from typing import Any

import grpc
from google.protobuf.duration_pb2 import Duration as DurationMessage
from google.protobuf.message import Message

from convene import _core
from convene._api import Duration
from convene._errors import Cancelled, Error, InvalidArgument, Unavailable, error_of, message_about
from convene._status import KINDS, Failure, Holder, Status, Waiter, time_of
from convene.remote._call import Failed
from convene.v1 import barrier_pb2, object_pb2, semaphore_pb2, value_pb2, wait_group_pb2
from convene.wire import error_details_pb2

_CENTURY = 100 * 366 * 86400  # So long a duration means for ever.

# The path and the type of the response, by the type of the request.
METHODS: dict[str, tuple[str, Any]] = {
    method.input_type.name: (f"/{service.full_name}/{method.name}", getattr(module, method.output_type.name))
    for module in (barrier_pb2, object_pb2, semaphore_pb2, value_pb2, wait_group_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}

# What a status means that does not come from convene's own code. All others mean that nobody answered.
_BARE_CODES = {
    grpc.StatusCode.UNIMPLEMENTED: "incompatible",
    grpc.StatusCode.UNAUTHENTICATED: "permission_denied",
    grpc.StatusCode.PERMISSION_DENIED: "permission_denied",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "limit_reached",
    grpc.StatusCode.INVALID_ARGUMENT: "invalid_argument",
}


def new_request_id() -> str:
    """Make an id under which a call takes effect once, however often it is sent."""
    return str(uuid.uuid4())


def name_of(name: str) -> str:
    """Check a name here too, since Protobuf carries only UTF-8."""
    _core.check_name(name)
    return name


def text_of(text: str, what: str) -> str:
    """Make a label or reason fit to be sent. The daemon cuts it further."""
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    return text[:1024].encode(errors="backslashreplace").decode()


def integer_of(number: int) -> int:
    """Refuse what is no 64-bit integer, with the errors of the local classes."""
    value = operator.index(number)
    if not -(2**63) <= value < 2**63:
        raise OverflowError("int too big to convert")
    return value


def duration_of(duration: Duration) -> DurationMessage:
    """Make the message for a duration."""
    seconds = min(_core.seconds(duration), _CENTURY)
    if seconds < 0:
        raise InvalidArgument("a duration is negative; give zero or more")
    whole, nanos = divmod(math.ceil(seconds * 1e9), 10**9)
    return DurationMessage(seconds=whole, nanos=nanos)


def set_timeout(request: Any, seconds: float) -> None:
    """Say how long the daemon may keep a request waiting."""
    request.ClearField("timeout")
    if seconds != math.inf:
        request.timeout.SetInParent()
        request.timeout.CopyFrom(duration_of(max(seconds, 0)))


def seconds_of(duration: DurationMessage) -> float:
    """Read the message for a duration."""
    return math.inf if duration.seconds >= 100 * 365 * 86400 else duration.seconds + duration.nanos / 1e9


def failures_of(failures: Iterable[object_pb2.Failure]) -> list[Failure]:
    """Read the messages for failures."""
    return [
        Failure(
            each.pid,
            each.label,
            each.reason,
            each.lost,
            each.address,
            time_of(each.time.ToNanoseconds() / 1e9),
        )
        for each in failures
    ]


def _holder_of(held: object_pb2.Holder, has_slots: bool) -> Holder:
    slot, slots = (held.slot, list(held.slots or [held.slot])) if has_slots else (None, [])
    since = time_of(held.start_time.seconds)
    return Holder(held.pid, held.label, held.tasks, held.address, since, slot, slots)


def status_of(found: object_pb2.Object) -> Status:
    """Read the message for an object."""
    return Status(
        found.name,
        KINDS[found.kind - 1],
        found.count,
        found.unclaimed,
        found.waiters,
        [_holder_of(each, found.kind == object_pb2.KIND_SEMAPHORE) for each in found.holders],
        failures_of(found.failures),
        found.failure_count,
        [
            Waiter(each.pid, time_of(each.start_time.seconds), each.daemon, each.label)
            for each in found.waiting
        ],
        seconds_of(found.linger),
        list(found.missing),
        found.size,
        found.phase,
        seconds_of(found.replace_within),
        failures_of(found.vacancies),
        next=[],
    )


def refusal_of(failed: Failed, subject: str) -> Error | None:
    """Give the daemon's verdict on a call that failed, or None if nobody settled it."""
    status = error_details_pb2.RpcStatus.FromString(failed.details)
    details = {each.type_url.rpartition("/")[2]: each.value for each in status.details}
    info = error_details_pb2.ErrorInfo.FromString(details.get("google.rpc.ErrorInfo", b""))
    message = _core.printable(failed.message)
    if info.domain != "convene":
        if failed.code == grpc.StatusCode.UNIMPLEMENTED:
            message = "the daemon does not know this call; upgrade convened"
        code = _BARE_CODES.get(failed.code)
        return error_of(code, message_about(subject, message)) if code else None
    if info.reason == "TASK_FAILED":
        report = wait_group_pb2.TaskFailures.FromString(details.get("convene.v1.TaskFailures", b""))
        fields = failures_of(report.failures), report.failure_count, report.unclaimed, tuple(report.missing)
        return error_of("task_failed", message, fields)
    return error_of("timed_out" if info.reason == "TIMEOUT" else info.reason.lower(), message)


def is_answer(result: object) -> bool:
    """Tell whether a daemon has accepted or refused the request. If not, it is worth repeating."""
    return not isinstance(result, Failed) or not isinstance(
        refusal_of(result, ""), Unavailable | Cancelled | None
    )


def has_field(request: Message, name: str) -> bool:
    """Tell whether this type of request has such a field."""
    return name in request.DESCRIPTOR.fields_by_name
