"""What tasks, members and permits have in common."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from types import TracebackType
from typing import NoReturn, Self

from convene._api.handle import Handle, public_name
from convene._errors import Error


def reason_of(error: BaseException) -> str:
    """Give an exception's type and text, as the last line of its traceback does."""
    try:
        text = str(error)
    except Exception:
        text = ""
    line = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return line.encode(errors="backslashreplace").decode()


class Holding:
    """A task, member or permit: something that this process holds until it ends it, or dies."""

    def __init__(self, handle: Handle, label: str) -> None:
        self._handle = handle
        self._label = label

    @property
    def label(self) -> str:
        """The name under which statuses and reports show it."""
        return self._label

    def __enter__(self) -> Self:
        return self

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

    @abstractmethod
    def _end(self, failure: str | None) -> None: ...

    async def _end_async(self, failure: str | None) -> None:
        self._end(failure)
