"""Every wait under asyncio."""

import asyncio
import ctypes
import os
import random
import tracemalloc
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import pytest

import convene
from support import PATIENCE, Launch, eventually_async


def run(test: Coroutine[Any, Any, None]) -> None:
    asyncio.run(asyncio.wait_for(test, PATIENCE), debug=True)


async def cancel(task: asyncio.Task[Any]) -> None:
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_many_waits_need_no_thread_each_and_see_a_zero_that_is_reused(api: Any) -> None:
    async def test() -> None:
        local = convene.WaitGroup.create("wg", 1)
        wg = await api.WaitGroup.open_async("wg")
        threads = len(os.listdir("/proc/self/task"))
        waits = [asyncio.create_task(wg.wait_async()) for _ in range(200)]
        await eventually_async(lambda: local.status().waiters == 200)
        assert len(os.listdir("/proc/self/task")) <= threads + (0 if api is convene else 20)
        local.done()
        local.add()
        await asyncio.gather(*waits)
        with pytest.raises(TimeoutError, match="wg"):
            await wg.wait_async(0.01)

    run(test())


def test_a_wait_hears_of_a_death(api: Any, launch: Launch) -> None:
    async def test() -> None:
        opening = asyncio.create_task(api.WaitGroup.open_async("wg", appear_timeout=PATIENCE))
        worker = launch("task = api.WaitGroup.create('wg', ['w'], linger=600).claim('w'); input()")
        wg = await opening
        wait = asyncio.create_task(wg.wait_async())
        await eventually_async(lambda: wg.status().waiters and wg.status().holders)
        worker.kill()
        with pytest.raises(convene.TaskFailed, match=str(worker.pid)):
            await wait

    run(test())


def test_tasks_permits_and_phases(api: Any) -> None:
    wg, gpus = api.WaitGroup.create(count=2, limit=3), api.Semaphore.create("", 2)
    step = api.Barrier.create("", 4)
    busy: set[int] = set()

    async def work(claim: bool) -> None:
        async with step.join() as me:
            async with (
                await (wg.claim_async() if claim else wg.start_async()),
                await gpus.acquire_async() as permit,
            ):
                assert permit.slot not in busy
                busy.add(permit.slot)
                await asyncio.sleep(0.01)
                busy.remove(permit.slot)
            assert [await me.arrive_and_wait_async() for _ in range(3)] == [0, 1, 2]

    async def test() -> None:
        await asyncio.gather(*map(work, [True, False, True, False]))
        await wg.wait_async(0)

    run(test())


def test_a_cancelled_wait_takes_nothing_and_its_arrival_stands(api: Any) -> None:
    async def test() -> None:
        gpus, step = api.Semaphore.create(), api.Barrier.create("", 2)
        with gpus.acquire(), step.join() as a, step.join() as b:
            waits = asyncio.create_task(gpus.acquire_async()), asyncio.create_task(a.arrive_and_wait_async())
            await eventually_async(lambda: gpus.status().waiters and step.status().waiters)
            for wait in waits:
                await cancel(wait)
            assert await b.arrive_and_wait_async() == await a.arrive_and_wait_async() == 0
            await eventually_async(lambda: not gpus.status().waiters)
        gpus.try_acquire().release()

    run(test())


@pytest.mark.parametrize("turns", range(5))
def test_a_cancellation_that_crosses_a_grant_loses_nothing(turns: int) -> None:
    wg, mutex = convene.WaitGroup.create(limit=1), convene.Mutex.create()

    async def take_unit() -> None:
        (await wg.start_async()).done()

    async def take_lock() -> None:
        async with mutex:
            pass

    async def test() -> None:
        with wg.start(), mutex:
            takers = [asyncio.create_task(take_unit()), asyncio.create_task(take_lock())]
            await asyncio.sleep(0.01)
        for _ in range(turns):
            await asyncio.sleep(0)
        for taker in takers:
            taker.cancel()
        await asyncio.wait(takers)

    run(test())
    wg.wait(0)
    with mutex:
        pass


@pytest.mark.parametrize("turns", range(5))
@pytest.mark.parametrize("by_timeout", [False, True])
def test_such_a_cancellation_is_neither_lost_nor_repeated(turns: int, by_timeout: bool) -> None:
    wg = convene.WaitGroup.create(limit=1)
    timeouts: list[asyncio.Timeout] = []

    async def take() -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as timeout:
                timeouts.append(timeout)
                (await wg.start_async()).done()
        await asyncio.sleep(0.01 if by_timeout else PATIENCE)

    async def test() -> None:
        with wg.start():
            taker = asyncio.create_task(take())
            await eventually_async(lambda: wg.status().waiters)
        for _ in range(turns):
            await asyncio.sleep(0)
        if by_timeout:
            with suppress(RuntimeError):  # Its block has ended.
                timeouts[0].reschedule(0)
            await taker
        else:
            await cancel(taker)

    run(test())
    wg.wait(0)


@pytest.mark.parametrize("turns", range(5))
@pytest.mark.parametrize("library", ["asyncio", "convene"])
def test_a_task_that_only_acquires_takes_nothing_if_it_is_cancelled(turns: int, library: str) -> None:
    async def test() -> None:
        semaphore: Any = asyncio.Semaphore() if library == "asyncio" else convene.Semaphore.create()
        lock: Any = asyncio.Lock() if library == "asyncio" else convene.Mutex.create()
        calls = ("acquire", "acquire") if library == "asyncio" else ("acquire_async", "lock_async")
        for held, call in zip((semaphore, lock), calls, strict=True):
            async with held:
                taker = asyncio.create_task(getattr(held, call)())
                await asyncio.sleep(0.01)
            for _ in range(turns):
                await asyncio.sleep(0)
            if taker.cancel():
                await asyncio.wait([taker])
                async with held:
                    assert taker.cancelled()

    run(test())


def test_a_storm_of_cancellations(api: Any) -> None:
    gpus, wg = api.Semaphore.create(slots=3), api.WaitGroup.create(limit=2)
    mutex, cond, pair = (
        convene.Mutex.create(),
        convene.Cond.create(),
        convene.Shared.create("", ctypes.c_int * 2),
    )
    moments = random.Random(1)

    async def work() -> None:
        async with await gpus.acquire_async(slots=moments.randint(1, 2)), await wg.start_async():
            async with mutex:
                with suppress(TimeoutError):
                    await cond.wait_async(mutex, timeout=0.001)
            async with await pair.lock_async() as guard:
                guard.value[0] += 1
                cond.signal()
                await asyncio.sleep(0)
                guard.value[1] += 1

    async def test() -> None:
        for _ in range(40):
            workers = [asyncio.create_task(work()) for _ in range(6)]
            for worker in moments.choices(workers, k=5):
                for _ in range(moments.randrange(8)):
                    await asyncio.sleep(moments.choice([0, 0, 0, 0.001]))
                worker.cancel()
            for outcome in await asyncio.gather(*workers, return_exceptions=True):
                assert outcome is None or isinstance(outcome, asyncio.CancelledError)
            await eventually_async(lambda: gpus.status().count == wg.status().count == 0)
            async with mutex, await pair.lock_async(0) as guard:
                assert (guard.value[0], cond.waiters()) == (guard.value[1], 0)

    run(test())


@pytest.mark.parametrize("semaphore", ["asyncio.Semaphore(1)", "api.Semaphore.create()"])
def test_a_task_may_run_a_nested_loop(launch: Launch, semaphore: str) -> None:
    code = f"""
        import nest_asyncio
        nest_asyncio.apply()
        slot, inner = {semaphore}, {semaphore}

        async def use(semaphore, work):
            async with semaphore:
                await asyncio.sleep(0)
                work()

        async def three(semaphore, work):
            await asyncio.gather(*(use(semaphore, work) for _ in range(3)))

        asyncio.run(three(slot, lambda: asyncio.run(three(inner, lambda: print(end="x")))))
    """
    assert launch(code).finish() == "x" * 9


def test_the_waits_of_a_crowd_share_one_report() -> None:
    async def memory_to_report(parties: int) -> int:
        step = convene.Barrier.create(members=[f"rank{i}" for i in range(parties)])
        culprit, *others = (step.join(f"rank{i}") for i in range(parties // 2))
        waits = asyncio.gather(*(me.arrive_and_wait_async() for me in others), return_exceptions=True)
        await asyncio.sleep(0)
        tracemalloc.start()
        culprit.fail("why")
        reports: list[Any] = await waits
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        reports[0].missing.clear()
        assert "rank0" not in reports[1].missing
        assert f"rank{parties - 1}" in reports[1].missing
        return memory

    assert asyncio.run(memory_to_report(2000)) < 15 * asyncio.run(memory_to_report(200))


@pytest.mark.parametrize("in_own_task", [False, True])
def test_a_task_that_could_not_retake_a_mutex_unlocks_no_other(launch: Launch, in_own_task: bool) -> None:
    mutex, cond = convene.Mutex.create("mutex"), convene.Cond.create()

    async def consume(told: asyncio.Event, go_on: asyncio.Event) -> None:
        async with mutex:
            with pytest.raises(convene.OwnerDied):
                await (asyncio.create_task(cond.wait_async(mutex)) if in_own_task else cond.wait_async(mutex))
            told.set()
            await go_on.wait()

    async def test() -> None:
        told, go_on = asyncio.Event(), asyncio.Event()
        consumer = asyncio.create_task(consume(told, go_on))
        await eventually_async(cond.waiters)
        launch("mutex = api.Mutex.open('mutex'); mutex.lock(); os._exit(0)").finish()
        cond.signal()
        await told.wait()
        assert await mutex.repair_async(lambda: None)
        async with mutex:
            go_on.set()
            await consumer
            assert not mutex.try_lock()

    run(test())


def test_one_task_at_a_time_is_a_member() -> None:
    async def test() -> None:
        with convene.Barrier.create("", 2).join() as me:
            wait = asyncio.create_task(me.arrive_and_wait_async())
            await asyncio.sleep(0)
            with pytest.raises(RuntimeError, match="another thread or task"):
                me.arrive_and_drop()
            await cancel(wait)

    run(test())


def test_tasks_take_turns_through_a_cond() -> None:
    turn, changed = convene.Shared.create("", ctypes.c_int), convene.Cond.create()

    async def play(me: int) -> None:
        for _ in range(20):
            async with await turn.lock_async() as guard:
                await changed.wait_async(guard, lambda: guard.value % 3 == me)
                await asyncio.sleep(0)
                guard.value += 1
                changed.broadcast()

    async def test() -> None:
        await asyncio.gather(*map(play, range(3)))
        async with await turn.lock_async() as guard:
            assert guard.value == 60
            with pytest.raises(TimeoutError):
                await turn.lock_async(0.01)
            with pytest.raises(TimeoutError):
                await changed.wait_async(guard, timeout=0.01)
            assert guard.owns_lock()

    run(test())


def test_a_cancelled_waiter_relocks_and_passes_its_signal_on() -> None:
    mutex, cond = convene.Mutex.create(), convene.Cond.create()

    async def wait() -> None:
        async with mutex:
            await cond.wait_async(mutex)

    async def test() -> None:
        first, second = asyncio.create_task(wait()), asyncio.create_task(wait())
        await eventually_async(lambda: cond.waiters() == 2)
        async with mutex:
            cond.signal()
            await eventually_async(lambda: mutex.status().waiters)
            first.cancel()
            await asyncio.sleep(0.01)
            assert not first.done()
        await second
        assert first.cancelled()
        assert not await mutex.repair_async(lambda: None)

    run(test())


def test_a_predicate_is_checked_without_a_signal_and_peers_are_watched() -> None:
    mutex, cond, peers = convene.Mutex.create(), convene.Cond.create(), convene.WaitGroup.create()
    answers = iter([False, True])

    async def test() -> None:
        async with mutex:
            await cond.wait_async(mutex, lambda: next(answers))
            asyncio.get_running_loop().call_soon(peers.start("producer").fail, "no input")
            with pytest.raises(convene.TaskFailed, match="producer"):
                await cond.wait_async(mutex, lambda: False, peers=peers)

    run(test())


def test_finished_loops_keep_no_descriptor() -> None:
    wg = convene.WaitGroup.create()
    loops = []

    async def test() -> None:
        loops.append(asyncio.get_running_loop())
        await wg.wait_async()

    run(test())
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(10):
        run(test())
    assert len(os.listdir("/proc/self/fd")) <= before
