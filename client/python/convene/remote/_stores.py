"""Keeps a client from failing over between daemons that do not serve the same objects."""

from convene import _core
from convene._errors import InvalidArgument
from convene.remote import _wire
from convene.remote._call import Call, Failed
from convene.remote._connection import Connection
from convene.remote._rules import ATTEMPT_LIMIT, STORE_GRACE, boot_time
from convene.remote._steps import Pause, Steps
from convene.v1.object_pb2 import GetStoreRequest

_LOOK_INTERVAL = 0.05  # A caller can wait for only one call at a time.


class Stores:
    """No daemon of a list is used before it has said which store it serves, nor while two differ."""

    def __init__(self, connections: list[Connection]) -> None:
        self._connections = connections
        self._ids: dict[int, str] = {}  # The last answer of each. Empty from one that is too old to say.

    def choose(self, index: int, deadline: float) -> Steps[tuple[int, Failed | None]]:
        """Move `index` on to a daemon that may be used, or else tell why none answered."""
        count = len(self._connections)
        if count == 1 or (index in self._ids and not self._conflict()):
            return index, None
        failures = yield from self._ask_all(min(deadline, boot_time() + ATTEMPT_LIMIT))
        if conflict := self._conflict():
            cure = "list one, or put both on one etcd with one prefix"
            raise InvalidArgument(f"the daemons at {conflict} do not serve the same objects; {cure}")
        index = next(
            (each % count for each in range(index, index + count) if each % count not in failures), index
        )
        return index, failures.get(index)

    def _ask_all(self, deadline: float) -> Steps[dict[int, Failed]]:
        """Ask them all at once, so that a silent one costs no more than STORE_GRACE."""
        calls = [Call() for _ in self._connections]
        try:
            for connection, call in zip(self._connections, calls, strict=True):
                connection.send(call, GetStoreRequest(), deadline)
            while (pending := [call for call in calls if call.outcome is None]) and boot_time() < deadline:
                if any(_wire.is_answer(call.result()) for call in calls):
                    deadline = min(deadline, boot_time() + STORE_GRACE)
                yield Pause(_LOOK_INTERVAL, pending[0])
            results = [call.result() for call in calls]
        finally:
            for connection, call in zip(self._connections, calls, strict=True):
                connection.release(call)
        failures = {index: result for index, result in enumerate(results) if not _wire.is_answer(result)}
        for index, result in enumerate(results):
            if index not in failures:
                self._ids[index] = "" if isinstance(result, Failed) else result.id
        return failures

    def _conflict(self) -> str:
        """Name two daemons that differ, if there are any."""
        by_id = {id: self._connections[index].address for index, id in sorted(self._ids.items()) if id}
        return _core.printable(" and ".join(list(by_id.values())[:2])) if len(by_id) > 1 else ""
