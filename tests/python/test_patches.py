"""Libraries that change how a program waits or tells the time."""

import sys
import textwrap
from typing import Any

import freezegun
import pytest

import convene
from support import Launch


def under_gevent(launch: Launch, code: str, module: str = "convene", patched: bool = True) -> str:
    """Run code that has `together`, which runs functions as greenlets."""
    prelude = f"""
        import gevent.monkey
        {"gevent.monkey.patch_all()" if patched else ""}
        import ctypes, threading, time, gevent, convene, {module} as api
        def together(*functions):
            return [each.get() for each in [gevent.spawn(function) for function in functions]]
    """
    program = textwrap.dedent(prelude) + textwrap.dedent(code)
    return str(launch([sys.executable, "-u", "-c", program]).finish())


@pytest.mark.parametrize("patched", [True, False])
def test_greenlets_wait_for_each_other(api: Any, launch: Launch, patched: bool) -> None:
    code = """
        gpus, step = api.Semaphore.create(), api.Barrier.create("", 30)
        wg = api.WaitGroup.create(count=30, limit=2)
        def work():
            with step.join() as me:
                me.arrive_and_wait()
                with wg.claim(), gpus:
                    gevent.sleep(0.001)
                return me.arrive_and_wait()
        late = lambda: api.WaitGroup.open("late", appear_timeout=60).name
        make = lambda: api.WaitGroup.create("late", linger=60).name
        print(*set(together(wg.wait, *[work] * 30)[1:]), *together(late, make))
    """
    assert under_gevent(launch, code, api.__name__, patched) == "1 late late\n"


def test_a_greenlet_that_gives_up_takes_nothing(api: Any, launch: Launch) -> None:
    code = """
        gpus = api.Semaphore.create()
        with gpus:
            assert gpus.try_acquire_for(0.01) is None
            with gevent.Timeout(0.01, False):
                gpus.acquire()
                print("never")
            waiter = gevent.spawn(gpus.acquire)
            while not gpus.status().waiters:
                time.sleep(0.001)
            waiter.kill()
        with gpus.acquire(timeout=60):
            print(gpus.status().waiters)
    """
    assert under_gevent(launch, code, api.__name__) == "0\n"


@pytest.mark.parametrize("lock", ["value.lock()", "mutex", "foreign"])
def test_greenlets_take_turns_through_a_cond(launch: Launch, lock: str) -> None:
    code = f"""
        value, mutex, foreign = api.Shared.create(ctype=ctypes.c_int), api.Mutex.create(), threading.Lock()
        changed, turns = api.Cond.create(), []
        def play(me):
            for _ in range(10):
                lock = {lock}
                with lock:
                    changed.wait(lock, lambda: len(turns) % 3 == me)
                    time.sleep(0.001)
                    turns.append(me)
                    changed.broadcast()
        together(*[lambda me=me: play(me) for me in range(3)], lambda: mutex.repair(int))
        with mutex:
            print(turns == [0, 1, 2] * 10, changed.wait_for(mutex, 0.01))
    """
    assert under_gevent(launch, code) == "True False\n"


def test_a_greenlet_waits_for_room_to_start_a_process(launch: Launch) -> None:
    code = """
        wg, gpus = api.WaitGroup.create(limit=1), api.Semaphore.create()
        for start in lambda: wg.spawn(gpus.acquire), lambda: wg.exec(["true"]):
            gpus.acquire()
            wg.go(time.sleep, 0.01)
            start()
            gpus.release()
            wg.wait(60)
    """
    under_gevent(launch, code)


def test_timeouts_end_under_a_frozen_clock(api: Any) -> None:
    with freezegun.freeze_time("2020-01-01"):
        assert not api.WaitGroup.create(count=1).wait_for(0.01)
        with pytest.raises(convene.NotFound):
            api.WaitGroup.open("none", appear_timeout=0.01)
