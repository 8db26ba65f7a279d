"""What tasks, members and permits have in common."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, cast

from convene import _core
from convene._api.handle import Handle, public_name
from convene._errors import Error, TaskFailed

Method = TypeVar("Method", bound=Callable[..., object])


def uninterruptible(method: Method) -> Method:
    """Have a method run to its end, and only then raise what a signal handler raised meanwhile.

    It is called again after such an exception, so it must be safe to repeat from any point.
    """
    return cast(Method, update_wrapper(_core.make_uninterruptible(method), method))


def _report_behind(error: BaseException) -> TaskFailed | None:
    """Find the TaskFailed that is the whole cause of an exception, if there is one."""
    cause: BaseException | None = error
    seen = set()
    while cause is not None and id(cause) not in seen:
        if isinstance(cause, TaskFailed):
            return cause
        if isinstance(cause, BaseExceptionGroup):
            reports = [_report_behind(each) for each in cause.exceptions]
            return reports[0] if all(reports) else None
        seen.add(id(cause))
        cause = cause.__cause__
    return None


def _text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        try:
            str(error)
        except Exception:
            return ""
        raise  # It came from a signal handler.


def reason_of(error: BaseException) -> str:
    """Give an exception's type and text, as the last line of its traceback does, or whom it blames."""
    if report := _report_behind(error):
        return report.reason
    text = _text_of(error)
    line = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return line.encode(errors="backslashreplace").decode()


class Holding:
    """A task, member or permit: something that this process holds until it ends it, or dies.

    A traceback keeps the variables of its frames. So on its way to the caller, no variable may hold what
    has been taken. `_core.wrap` therefore makes a local one natively, with the native object as `_held`.
    """

    _handle: Handle
    _label: str
    _held: Any

    @property
    def label(self) -> str:
        """The name under which statuses and reports show it."""
        return self._label

    if TYPE_CHECKING:

        def __enter__(self) -> Self: ...

    else:
        __enter__ = _core.enter_block

    @uninterruptible
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self._end(None)
        else:
            with suppress(Error):  # The block's own exception matters more.
                self._end(reason_of(error))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            await self._end_async(None)
        else:
            with suppress(Error):
                await self._end_async(reason_of(error))

    def __repr__(self) -> str:
        return f"<{public_name(self)} {self._label!r} of {self._handle.name!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} belongs to its process; pass the {type(self._handle).__name__}"
        )

    def _fail(self, reason: str) -> None:
        if not isinstance(reason, str):
            raise TypeError(f"a reason must be a str, not {type(reason).__name__}")
        self._end(reason)

    def _end(self, failure: str | None) -> None:
        self._held._end(failure)

    async def _end_async(self, failure: str | None) -> None:
        self._end(failure)
