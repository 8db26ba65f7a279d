"""The Queue."""

import asyncio
import pickle
import random
from collections.abc import Callable
from contextlib import suppress

import pytest

import convene
import convene.remote
from support import PATIENCE, Launch, eventually


def take(jobs: convene.Queue, label: str = "") -> convene.Item:
    item = jobs.take(label, PATIENCE)
    assert item is not None
    return item


def test_items_come_in_order_until_the_end() -> None:
    jobs = convene.Queue.open_or_create("jobs", capacity=1 << 20, attempts=2)
    large = bytes(range(256)) * 2000
    for data in (b"a", bytearray(), memoryview(b"xyz")[1:], large):
        jobs.put(data)
    jobs.close()
    with pytest.raises(convene.Closed):
        jobs.put(b"late")
    items = []
    for item in pickle.loads(pickle.dumps(jobs)):
        with item:
            items.append(item)
    assert [(item.id, item.attempt, item.data) for item in items] == [
        (1, 1, b"a"),
        (2, 1, b""),
        (3, 1, b"yz"),
        (4, 1, large),
    ]
    assert (jobs.take(timeout=0), jobs.finished(), jobs.capacity, jobs.attempts) == (None, True, 1 << 20, 2)
    jobs.wait(0)


def test_bad_input_changes_nothing() -> None:
    jobs = convene.Queue.create("jobs", 4)
    calls: list[tuple[type[Exception], Callable[[], object]]] = [
        (TypeError, lambda: jobs.put("text")),  # type: ignore[arg-type]
        (TypeError, lambda: jobs.take(peers="group")),  # type: ignore[arg-type]
        (convene.LimitReached, lambda: jobs.put(b"large")),
        (convene.WrongKind, lambda: convene.Queue.open_or_create("jobs", 5)),
        (ValueError, lambda: convene.Queue.create(attempts=0)),
        (TimeoutError, lambda: jobs.take(timeout=0.001)),
    ]
    for error, call in calls:
        with pytest.raises(error):
            call()
    assert (jobs.try_take(), jobs.try_put(b"full"), jobs.try_put(b""), jobs.wait_for(0)) == (
        None,
        True,
        False,
        False,
    )
    with pytest.raises(TimeoutError, match="1 waiting"):
        jobs.put(b"", 0.001)


def test_an_item_that_kills_its_workers_is_named(launch: Launch) -> None:
    jobs = convene.Queue.create("jobs", attempts=2)
    jobs.put(b"poison")
    jobs.put(b"bad")
    for attempt in (1, 2):
        worker = launch("item = api.Queue.open('jobs').take('w'); print(item.attempt); input()")
        assert worker.read() == str(attempt)
        status = jobs.status()
        assert (status.kind, status.next, status.bytes, status.closed) == ("Queue", ["bad"], 9, False)
        assert [(each.pid, each.item_id, each.item) for each in status.holders] == [(worker.pid, 1, "poison")]
        worker.kill()
    with suppress(KeyError), take(jobs):
        raise KeyError("why")
    with pytest.raises(convene.TaskFailed) as caught:
        jobs.wait()
    lost, failed = caught.value.failures
    assert str(lost).startswith(f'"w" (pid {worker.pid}) with item 1 "poison" was lost')
    assert (failed.item_id, failed.item, failed.reason) == (2, "bad", "KeyError: 'why'")


def test_a_dropped_item_fails_only_if_its_work_may_have_begun() -> None:
    jobs = convene.Queue.create()
    jobs.put(b"a")
    take(jobs)
    with take(jobs) as item:
        item.retry()
    assert take(jobs).data == b"a"
    assert jobs.status().failure_count == 1


def test_a_taker_learns_of_its_producers_failure() -> None:
    jobs, producers = convene.Queue.create(), convene.WaitGroup.create()
    producers.start("producer").fail("no input")
    with pytest.raises(convene.TaskFailed, match="no input"):
        jobs.take(peers=producers)
    with pytest.raises(convene.TaskFailed, match="no input"):
        asyncio.run(jobs.take_async(peers=producers))


def test_cancellations_under_asyncio_lose_and_double_nothing() -> None:
    jobs, moments = convene.Queue.create(capacity=4), random.Random(1)
    seen: list[int] = []

    async def produce() -> None:
        number = 0
        while number < 300:
            with suppress(TimeoutError):
                async with asyncio.timeout(moments.uniform(0, 0.002)):
                    await jobs.put_async(b"%d" % number)
                    number += 1
        jobs.close()

    async def consume() -> None:
        while not jobs.finished():
            with suppress(TimeoutError):
                async with asyncio.timeout(moments.uniform(0, 0.002)):
                    async for item in jobs:
                        async with item:
                            seen.append(int(item.data))

    async def test() -> None:
        await asyncio.wait_for(asyncio.gather(consume(), consume(), produce()), PATIENCE)
        await jobs.wait_async(0)

    asyncio.run(test())
    assert sorted(seen) == list(range(300))


def test_greenlets_run_while_one_waits(launch: Launch) -> None:
    code = """
        import gevent
        jobs = api.Queue.create(capacity=1)

        def produce():
            for data in b"a", b"b", b"c":
                jobs.put(data)
            jobs.wait()
            jobs.close()

        def consume():
            for item in jobs:
                with item:
                    print(item.data.decode())

        gevent.joinall([gevent.spawn(consume), gevent.spawn(produce)], raise_error=True)
    """
    assert launch(code).finish().split() == ["a", "b", "c"]


def test_the_daemon_lists_and_expires_queues_and_refuses_the_rest(
    launch: Launch, request: pytest.FixtureRequest
) -> None:
    request.getfixturevalue("daemon")
    directory = request.getfixturevalue("directory")
    jobs = convene.Queue.create("jobs")
    jobs.put(b"a")
    assert [(each.kind, each.count, each.size) for each in convene.remote.list()] == [("Queue", 1, 16 << 20)]
    with pytest.raises(convene.WrongKind, match="Queue"):
        convene.remote.WaitGroup.open("jobs")
    owner = launch("jobs = api.Queue.create('brief'); print(); input()")
    owner.read()
    owner.kill()
    eventually(lambda: not (directory / "brief").exists())
