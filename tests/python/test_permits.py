"""A Semaphore is used as those of threading, multiprocessing and asyncio are."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

import convene
from support import PATIENCE, Launch, eventually, eventually_async


@pytest.mark.parametrize("library", [threading, multiprocessing, None])
def test_what_is_acquired_stays_so_until_it_is_released(api: Any, library: Any) -> None:
    semaphore = library.BoundedSemaphore(2) if library else api.Semaphore.create(slots=2)

    def try_acquire() -> bool:
        return bool(semaphore.acquire(False) if library else semaphore.try_acquire())

    assert [try_acquire() for _ in range(3)] == [True, True, False]
    semaphore.release()
    with semaphore:
        assert not try_acquire()
    with pytest.raises(KeyError), semaphore:
        raise KeyError
    kept = semaphore.acquire()
    with ThreadPoolExecutor(1) as other_thread:
        for _ in range(2):
            other_thread.submit(semaphore.release).result()
    with pytest.raises(ValueError if library else convene.NotOwner):
        semaphore.release()
    assert kept


def test_release_takes_no_slot_that_another_is_using(api: Any) -> None:
    gpus = api.Semaphore.create("gpus", 4)

    def labels() -> set[str]:
        return {holder.label for holder in gpus.status().holders}

    with ThreadPoolExecutor(1) as other_thread, gpus.acquire("in a block"):
        gpus.acquire("dropped")
        mine = gpus.acquire("kept")
        other_thread.submit(lambda: gpus.acquire("other's").slot).result()
        api.Semaphore.open("gpus").release()
        assert labels() == {"in a block", "kept", "other's"}
        gpus.release()
        mine.release()
        assert labels() == {"in a block", "other's"}
        gpus.release()
        with pytest.raises(convene.NotOwner):
            gpus.release()
        assert labels() == {"in a block"}


def test_a_permit_that_an_exception_discards_is_given_back(api: Any) -> None:
    gpus = api.Semaphore.create(slots=2)
    with pytest.raises(TimeoutError):
        print(gpus.acquire(), gpus.acquire(), gpus.acquire(timeout=0))
    eventually(lambda: gpus.status().count == 0)


def test_each_asyncio_task_releases_its_own(api: Any) -> None:
    gpus = api.Semaphore.create(slots=3)
    busy: set[int] = set()

    async def work(turns: int) -> None:
        slot = (await gpus.acquire_async()).slot
        assert slot not in busy
        busy.add(slot)
        for _ in range(turns):
            await asyncio.sleep(0)
        busy.remove(slot)
        gpus.release()
        async with gpus:
            await asyncio.sleep(0)

    async def test() -> None:
        await asyncio.wait_for(asyncio.gather(*map(work, [9, 1, 20, 3, 1, 7, 2])), PATIENCE)

    asyncio.run(test())
    assert gpus.status().count == 0


def test_a_forked_child_releases_only_its_own(launch: Launch) -> None:
    code = """
        gpus = api.Semaphore.create(slots=2)
        with gpus:
            if not os.fork():
                permit = gpus.acquire()
                gpus.release()
                print(gpus.status().count)
                sys.exit()
            assert os.wait()[1] == 0
            print(gpus.status().count)
    """
    assert launch(code).finish() == "1\n1\n"


def test_several_slots_are_taken_together_and_in_order(api: Any) -> None:
    gpus = api.Semaphore.create("gpus", 3)

    async def test() -> None:
        with gpus.acquire("pair", slots=2) as pair:
            assert (pair.slots, pair.slot, gpus.status().holders[0].slots) == ([0, 1], 0, [0, 1])
            assert gpus.try_acquire(slots=2) is gpus.try_acquire_for(0.01, slots=2) is None
            writer = asyncio.create_task(gpus.acquire_async("writer", slots=3))
            await eventually_async(lambda: gpus.status().waiters)
            assert [each.label for each in gpus.status().waiting] == ["writer"]
            assert gpus.try_acquire() is None
        assert (await writer).slots == [0, 1, 2]
        gpus.release()

    asyncio.run(test())
    for slots in 0, -1, 4:
        with pytest.raises(convene.InvalidArgument):
            gpus.acquire(slots=slots)
    with pytest.raises(TypeError):
        gpus.acquire(slots=1.5)
    assert gpus.status().count == 0


def test_resizing_disturbs_no_holder(api: Any) -> None:
    gpus, jobs = api.Semaphore.create("gpus", 1), api.WaitGroup.create(limit=1)
    with gpus.acquire() as first, jobs.start():
        api.Semaphore.open("gpus").resize(3)
        jobs.resize(2)
        with gpus.acquire(slots=2, timeout=0) as second, jobs.start(timeout=0):
            assert (gpus.slots, first.slots, second.slots, jobs.status().size) == (3, [0], [1, 2], 2)
            gpus.resize(2)
            first.release()
            assert gpus.try_acquire() is None
    for handle in gpus, jobs:
        with pytest.raises(convene.InvalidArgument):
            handle.resize(0)
    with pytest.raises(convene.WrongKind):
        api.WaitGroup.create().resize(2)
