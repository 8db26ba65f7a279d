"""multiprocessing, spawn, exec, and the interpreter's start and exit."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import convene
from support import PATIENCE, Launch, eventually, python_command

every_start_method = pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())


def use_every_kind(
    wg: convene.WaitGroup,
    step: convene.Barrier,
    gpus: convene.Semaphore,
    mutex: convene.Mutex,
    cond: convene.Cond,
    total: convene.Shared[int],
) -> None:
    with wg.claim(), step.join() as me:
        me.arrive_and_wait(PATIENCE)
        with gpus.acquire(), mutex, total.lock() as guard:
            guard.value += 1
            cond.broadcast()


@every_start_method
@pytest.mark.parametrize("pooled", [False, True])
def test_handles_work_under_every_start_method(method: str, pooled: bool, directory: Path) -> None:
    context: Any = multiprocessing.get_context(method)
    place = directory / "elsewhere"
    wg, cond = convene.WaitGroup.create(count=2, directory=place), convene.Cond.create()
    total = convene.Shared.create("", ctypes.c_int64)
    handles = (
        wg,
        convene.Barrier.create("", 2),
        convene.Semaphore.create(),
        convene.Mutex.create(),
        cond,
        total,
    )
    if pooled:
        with ProcessPoolExecutor(2, context) as pool:
            for future in [pool.submit(use_every_kind, *handles) for _ in range(2)]:
                future.result(PATIENCE)
    else:
        processes = [context.Process(target=use_every_kind, args=handles) for _ in range(2)]
        for process in processes:
            process.start()
        for process in processes:
            process.join(PATIENCE)
    wg.wait(0)
    with total.lock() as guard:
        assert guard.value == 2


@every_start_method
def test_a_handle_that_only_the_child_keeps_is_still_there(method: str) -> None:
    context: Any = multiprocessing.get_context(method)
    process = context.Process(target=convene.WaitGroup.done, args=(convene.WaitGroup.create(count=1),))
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == 0


def test_a_forked_child_ends_nothing_of_its_parent(launch: Launch) -> None:
    code = """
        wg, gpus, step = api.WaitGroup.create(), api.Semaphore.create(), api.Barrier.create("", 1)
        mutex, value = api.Mutex.create(), api.Shared.create("", ctypes.c_int)
        with wg.start(), gpus.acquire(), step.join() as me, mutex, value.lock() as guard:
            guard.value = 1
            if not os.fork():
                sys.exit()
            assert os.wait()[1] == 0
            assert not (wg.failed() or gpus.try_acquire() or mutex.try_lock() or value.try_lock())
            me.arrive_and_wait()
        wg.wait(0)
        print(value.lock().value)
    """
    assert launch(code).finish() == "1\n"


def test_spawn_names_each_child_that_fails(launch: Launch) -> None:
    code = """
        import logging
        sys.stdout = open(1, "w", closefd=False)
        sys.stderr = open(os.devnull, "w")
        print("once")
        wg = api.WaitGroup.create(limit=1)
        wg.go(lambda: (time.sleep(0.1), logging.warning("takes a lock that a fork takes too")))
        wg.spawn(print, "from", "a child")
        wg.spawn(sys.exit, 0)
        wg.spawn(sys.exit, 3, label="exits")
        wg.spawn({}.pop, 1, label="raises")
        pid = wg.spawn(signal.raise_signal, signal.SIGKILL, label="dies")
        try:
            wg.wait()
        except api.TaskFailed as error:
            for failure in error.failures:
                print(failure.label, failure.reason, failure.lost and failure.pid == pid)
    """
    once, child, exits, raises, dies = launch(code).finish().splitlines()
    assert [once, child] == ["once", "from a child"]
    assert [exits, raises] == ["exits SystemExit: 3 False", "raises KeyError: 1 False"]
    assert (dies.split()[0], dies.split()[-1]) == ("dies", "True")


def test_exec_runs_a_program_as_a_task(tmp_path: Path) -> None:
    wg = convene.WaitGroup.create()
    server = wg.exec(python_command("api.notify_ready(); time.sleep(600)"), until_ready=True)
    try:
        wg.exec(
            ["sh", "-c", "echo $WORD >out; exit 3"],
            label="sh",
            environment={"WORD": "hi"},
            working_directory=tmp_path,
        )
        with pytest.raises(convene.TaskFailed, match=r'1 task.*"sh".*3'):
            wg.wait(PATIENCE)
    finally:
        os.kill(server, signal.SIGKILL)
    assert (tmp_path / "out").read_text() == "hi\n"
    assert not convene.notify_ready()
    with pytest.raises(convene.NotFound):
        wg.exec([tmp_path / "missing"])
    with pytest.raises(TypeError):
        wg.exec("true")


def test_a_program_does_not_inherit_the_signals_that_python_ignores() -> None:
    wg = convene.WaitGroup.create()
    wg.exec(["sh", "-c", "kill -PIPE $$"])
    with pytest.raises(convene.TaskFailed, match="SIGPIPE"):
        wg.wait(PATIENCE)


def test_the_interpreter_exits_while_daemon_threads_wait(api: Any, launch: Launch) -> None:
    wg = convene.WaitGroup.create("wg", 1)
    code = """
        wg, cond = api.WaitGroup.open("wg"), convene.Cond.create()
        step, gpus = api.Barrier.create("", 2), api.Semaphore.create()
        permit = gpus.acquire()

        def again_and_again(wait):
            while True:
                try:
                    wait()
                except TimeoutError:
                    pass

        def slow_predicate():
            with convene.Shared.create("", ctypes.c_int).lock() as guard:
                cond.wait(guard, lambda: time.sleep(0.001), 0.001)

        class SlowExit:  # Lets the threads wake while the interpreter is being torn down.
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        sys.modules["slow"] = SlowExit()
        me = step.join()
        for wait in wg.wait, me.arrive_and_wait, gpus.acquire, lambda: wg.wait(0.001), slow_predicate:
            threading.Thread(target=again_and_again, args=(wait,), daemon=True).start()
        input()
    """
    program = launch(code, api.__name__)
    eventually(lambda: wg.status().waiters)
    program.write()
    program.finish()


def test_importing_loads_nothing_slow() -> None:
    code = "import sys, convene; print(*{'asyncio', 'grpc', 'inspect', 'multiprocessing'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"\n"
