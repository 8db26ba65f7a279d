"""Ctrl-C ends a wait and loses nothing. A signal whose handler returns does not end it."""

import ctypes
import signal
import sys
from pathlib import Path
from typing import Any

import pytest

import convene
from support import PATIENCE, Launch, Program, eventually


def launch_waiter(
    launch: Launch, before: str, wait: str, after: str = "pass", module: str = "convene"
) -> Program:
    """Its handler of SIGUSR1 says so, and then blocks until it reads a line."""
    code = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGUSR1, lambda *_: (print("handling"), input()))
        {before}
        try:
            {wait}
            print("returned")
        except KeyboardInterrupt:
            print("interrupted")
            {after}
    """
    return launch(code, module)


def await_waiters(name: str, count: int) -> None:
    eventually(lambda: convene.status(name).waiters == count)


@pytest.mark.parametrize(
    "wait",
    [
        "api.WaitGroup.open('it').wait()",
        "api.WaitGroup.open('it').start()",
        "api.WaitGroup.open('it').claim()",
    ],
)
def test_ctrl_c_ends_a_wait_on_a_group(api: Any, launch: Launch, wait: str) -> None:
    wg = convene.WaitGroup.create("it", 1, limit=1)
    with wg.start():
        waiter = launch_waiter(launch, "", wait, "input()", api.__name__)
        await_waiters("it", 1)
        waiter.signal(signal.SIGINT)
        assert waiter.read() == "interrupted"
        await_waiters("it", 0)
    assert (wg.status().count, wg.status().unclaimed, wg.failed()) == (1, 1, False)


@pytest.mark.parametrize(
    "wait", ["api.Mutex.open('mutex').lock()", "api.Shared.open('value', ctypes.c_int).lock()"]
)
def test_ctrl_c_ends_a_wait_for_a_lock(launch: Launch, wait: str) -> None:
    mutex, value = convene.Mutex.create("mutex"), convene.Shared.create("value", ctypes.c_int)
    with mutex, value.lock():
        waiter = launch_waiter(launch, "", wait)
        eventually(lambda: mutex.status().waiters + value.status().waiters)
        waiter.signal(signal.SIGINT)
        assert waiter.finish() == "interrupted\n"


@pytest.mark.parametrize(
    "wait", ["cond.wait(mutex)", "wg.wait()", "api.Cond.open('no', appear_timeout=None)"]
)
def test_ctrl_c_in_a_wait_leaves_a_mutex_sound(launch: Launch, wait: str) -> None:
    mutex = convene.Mutex.create("mutex")
    waiter = launch(f"""
        mutex, cond, wg = api.Mutex.open("mutex"), api.Cond.create(), api.WaitGroup.create(count=1)

        def interrupt_once_asleep(number, frame):
            if frame.f_code.co_name in ("wait_for", "wait", "sleep") and seen.pop(frame.f_lasti, False):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
            seen[frame.f_lasti] = True

        seen = {{}}
        signal.signal(signal.SIGALRM, interrupt_once_asleep)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        try:
            with mutex:
                {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert waiter.finish() == "interrupted\n"
    assert not mutex.repair(lambda: None)


def test_a_storm_of_interruptions(api: Any, launch: Launch) -> None:
    launch([sys.executable, str(Path(__file__).with_name("storm.py")), api.__name__]).finish()


def test_an_arrival_outlasts_ctrl_c(api: Any, launch: Launch) -> None:
    step = convene.Barrier.create("step", 2)
    again = "input(); print(me.arrive_and_wait()); me.arrive_and_drop()"
    waiter = launch_waiter(
        launch, "me = api.Barrier.open('step').join()", "me.arrive_and_wait()", again, api.__name__
    )
    await_waiters("step", 1)
    waiter.signal(signal.SIGINT)
    assert waiter.read() == "interrupted"
    with step.join() as me:
        assert me.arrive_and_wait(PATIENCE) == 0
        waiter.write()
        assert waiter.finish() == "0\n"


def test_a_zero_during_a_handler_is_not_missed(launch: Launch) -> None:
    wg = convene.WaitGroup.create("it", 1)
    waiter = launch_waiter(launch, "", "api.WaitGroup.open('it').wait()")
    await_waiters("it", 1)
    waiter.signal(signal.SIGUSR1)
    assert waiter.read() == "handling"
    wg.done()
    wg.add()
    waiter.write()
    assert waiter.finish() == "returned\n"


def test_a_handler_costs_no_place_in_line(api: Any, launch: Launch) -> None:
    gpus = convene.Semaphore.create("gpus", 1)
    with gpus.acquire():
        waiters = []
        for count in 1, 2:
            waiters.append(
                launch_waiter(
                    launch, "", "print(api.Semaphore.open('gpus').acquire().token)", "pass", api.__name__
                )
            )
            await_waiters("gpus", count)
        waiters[0].signal(signal.SIGUSR1)
        assert waiters[0].read() == "handling"
        # This one would be served first if the handler had ended the wait.
        waiters[0].write()
        eventually(lambda: convene.status("gpus").waiters == 2 and is_asleep(waiters[0]))
    first, second = (int(waiter.read()) for waiter in waiters)
    assert first < second


def is_asleep(program: Program) -> bool:
    with open(f"/proc/{program.pid}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "S"


def test_a_signal_of_an_interrupted_wait_goes_to_the_next(launch: Launch) -> None:
    cond, value = convene.Cond.create("cond"), convene.Shared.create("value", ctypes.c_int)
    before = "guard = api.Shared.open('value', ctypes.c_int).lock()"
    waiters = []
    for count in 1, 2:
        waiters.append(
            launch_waiter(launch, before, "api.Cond.open('cond').wait(guard)", "print(guard.owns_lock())")
        )
        await_waiters("cond", count)
    waiters[0].signal(signal.SIGUSR1)
    assert waiters[0].read() == "handling"
    cond.signal()
    waiters[0].signal(signal.SIGINT)
    waiters[0].write()
    assert waiters[0].finish() == "interrupted\nTrue\n"
    assert waiters[1].finish() == "returned\n"
    assert value.try_lock()
