"""Shared and Cond through a daemon."""

import asyncio
import ctypes
import signal
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

import convene
from support import PATIENCE, Daemon, eventually


class Config(ctypes.Structure):
    _fields_ = (("epoch", ctypes.c_int32), ("rate", ctypes.c_double))


@pytest.fixture
def remote(daemon: Daemon) -> Any:
    import convene.remote

    return convene.remote


def test_a_value_is_the_local_one(remote: Any) -> None:
    config = remote.Shared.open_or_create("config", Config, (1, 0.5))
    local = convene.Shared.open("config", Config)
    assert config.update(lambda value: setattr(value, "epoch", 2)).rate == 0.5
    with local.lock() as guard:
        assert guard.value.epoch == 2
        guard.value.rate = 0.25
        opened = remote.Shared.open("config", Config)
        with pytest.raises(convene.TimedOut, match="lock"):
            opened.get(0.02)
    assert opened.get().rate == 0.25
    assert config.update(lambda value: (value.epoch + 1, 1.0)).epoch == 3
    assert config.status().kind == convene.Kind.SHARED


def test_bad_input_changes_nothing(remote: Any) -> None:
    total = remote.Shared.create("total", ctypes.c_int64, 5)
    for function in (lambda value: None, lambda value: "six", 6):
        with pytest.raises(TypeError):
            total.update(function)
    with pytest.raises(ZeroDivisionError):
        total.update(lambda value: value // 0)
    with pytest.raises(TypeError, match="pointer"):
        remote.Shared.open("total", ctypes.c_char_p)
    with pytest.raises(convene.WrongKind):
        remote.Shared.open("total", ctypes.c_char * 8)
    with pytest.raises(convene.WrongKind):
        remote.Cond.open("total")
    assert total.get() == 5


def test_ctrl_c_reaches_the_function_at_once(remote: Any) -> None:
    total = remote.Shared.create("total", ctypes.c_int64)

    def interrupted(value: int) -> int:
        signal.raise_signal(signal.SIGINT)
        pytest.fail("it went on")

    with pytest.raises(KeyboardInterrupt):
        total.update(interrupted)
    assert total.get() == 0


def test_threads_and_tasks_lose_no_update(remote: Any) -> None:
    total = remote.Shared.create("total", ctypes.c_int64)

    async def add() -> int:
        opened = await remote.Shared.open_async("total", ctypes.c_int64)
        full = asyncio.create_task(opened.wait_async(lambda value: value == 40, PATIENCE))
        await asyncio.gather(*(opened.update_async(lambda value: value + 1) for _ in range(20)))
        await full
        return int(await opened.get_async())

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: total.update(lambda value: value + 1), range(20))
        assert asyncio.run(add()) == 40
        assert len(set(results)) == 20


def test_a_wait_sees_a_local_commit_or_times_out(remote: Any) -> None:
    local = convene.Shared.create("total", ctypes.c_int64)
    total = remote.Shared.open("total", ctypes.c_int64)
    with pytest.raises(convene.TimedOut):
        total.wait(lambda value: value > 0, timeout=0.02)
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(total.wait, lambda value: value > 0, PATIENCE)
        eventually(lambda: local.status().waiters == 1)
        with local.lock() as guard:
            guard.value = 3
        assert seen.result() == 3


def test_an_update_that_no_daemon_answers_may_have_taken_effect(remote: Any, daemon: Daemon) -> None:
    total = remote.Shared.create("total", ctypes.c_int64, retry_for=0)

    def freeze_the_daemon(value: int) -> int:
        daemon.freeze()
        return value + 1

    with pytest.raises(convene.Unavailable, match="may have taken effect"):
        total.update(freeze_the_daemon, timeout=0)


def test_a_cancelled_cond_wait_consumes_no_signal(remote: Any) -> None:
    changed = remote.Cond.open_or_create("changed")
    with pytest.raises(convene.TimedOut):
        changed.wait(0)

    async def until_waiters(count: int) -> None:
        await asyncio.to_thread(eventually, lambda: changed.status().waiters == count)

    async def main() -> None:
        waits = []
        for count in range(1, 5):
            waits.append(asyncio.create_task(changed.wait_async(PATIENCE)))
            await until_waiters(count)
        waits[0].cancel()
        await until_waiters(3)
        changed.signal()
        await waits[1]
        await until_waiters(2)
        remote.Cond.open("changed").broadcast()
        await asyncio.gather(*waits[2:])

    asyncio.run(main())
