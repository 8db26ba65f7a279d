"""convene.multiprocessing as a whole, its pools, and ProcessPoolExecutor."""

import asyncio
import concurrent.futures
import logging
import logging.handlers
import multiprocessing.pool
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path
from typing import Any

import pytest

import convene
import convene.multiprocessing as mp
from convene import ProcessPoolExecutor
from support import PATIENCE, Launch, Unreadable, die, eventually, python_command

HERE = Path(__file__).parent
METHODS = ["fork", "spawn", "forkserver"]
FORK = mp.get_context("fork")


@pytest.fixture
def executor() -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(2, FORK) as made:
        yield made


@pytest.mark.timeout(400)
def test_cpython_passes_its_own_tests(tmp_path: Path) -> None:
    """They mostly sleep, so they run side by side."""
    environment = {**os.environ, "PYTHONPATH": f"{HERE}/cpython:{os.environ.get('PYTHONPATH', '')}"}
    with ExitStack() as stack:
        runs = []
        for method in os.environ.get("START_METHODS", "fork").split():
            for part in "multiprocessing", "futures":
                log = stack.enter_context((tmp_path / f"{method}-{part}").open("w+"))
                command = [sys.executable, f"{HERE}/cpython/run.py", method, part]
                runs.append((subprocess.Popen(command, env=environment, cwd=tmp_path, stderr=log), log))
                stack.callback(runs[-1][0].kill)
        for run, log in runs:
            assert run.wait() == 0, Path(log.name).read_text()


@pytest.mark.parametrize("method", METHODS)
def test_a_storm_of_kills(method: str, launch: Launch, directory: Path) -> None:
    kills = "10" if method == "fork" else "2"
    launch([sys.executable, str(HERE / "standard_storm.py"), method, "1", kills]).finish()
    assert convene.list() == []


# Pools


def die_at_five(number: int) -> int:
    if number == 5:
        die()
    return number


@pytest.mark.parametrize("most_jobs", [None, 1])
def test_a_death_fails_only_its_own_chunk(most_jobs: int | None, directory: Path) -> None:
    with FORK.Pool(2, maxtasksperchild=most_jobs) as pool:
        with pytest.raises(convene.TaskFailed, match="signal 9"):
            pool.map(die_at_five, range(9), 3)
        results = pool.imap(die_at_five, [4, 5, 6])
        assert next(results) == 4
        with pytest.raises(convene.TaskFailed):
            next(results)
        assert list(results) == [6]
    assert os.listdir(directory) == []


def test_the_end_of_an_idle_pool_breaks_no_barrier() -> None:
    barrier = FORK.Barrier(2, timeout=PATIENCE)
    for _ in range(5):
        with FORK.Pool(1, barrier.wait) as pool:
            barrier.wait()
            pool.apply(int)
        assert not barrier.broken


def test_an_executor_works_in_a_program_that_ignores_its_children(launch: Launch) -> None:
    launch("""
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        import multiprocessing
        with convene.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
            assert "code is unknown" in str(executor.submit(os._exit, 1).exception())
            assert executor.submit(abs, -1).result() == 1
    """).finish()


def sum_in_a_pool(count: int) -> int:
    with FORK.Pool(2) as pool:
        return sum(pool.map(abs, range(count)))


def test_pools_nest_where_the_standard_ones_do(executor: ProcessPoolExecutor) -> None:
    class Parent(multiprocessing.context.ForkProcess):
        daemon: Any = property(lambda _: False, lambda *_: None)

    context = type("Context", (type(FORK),), {"Process": Parent})()
    assert executor.submit(sum_in_a_pool, 4).result() == 6
    with context.Pool(1) as pool:
        assert pool.apply(sum_in_a_pool, (4,)) == 6
    with FORK.Pool(1) as pool, pytest.raises(AssertionError, match="daemonic"):
        pool.apply(sum_in_a_pool, (4,))


def test_an_exception_arrives_with_its_traceback(executor: ProcessPoolExecutor) -> None:
    with pytest.raises(re.error) as caught:
        executor.submit(re.compile, "(").result()
    assert "in _compile" in str(caught.value.__cause__)


def test_what_cannot_be_pickled_fails_only_its_own_future(executor: ProcessPoolExecutor) -> None:
    futures: list[Any] = [executor.submit(id, threading.Lock()), executor.submit(threading.Semaphore)]
    futures += [executor.submit(Unreadable), executor.submit(id, Unreadable()), executor.submit(abs, -1)]
    assert [type(future.exception()) for future in futures] == [TypeError] * 2 + [ValueError] * 2 + [
        type(None)
    ]


def test_a_small_tmpfs_fails_only_what_can_never_fit(launch: Launch, directory: Path) -> None:
    code = """
        import convene.multiprocessing as mp
        MIB = 1 << 20
        with convene.ProcessPoolExecutor(3, mp.get_context("fork")) as executor:
            fitting = [executor.submit(bytes, bytes(10 * MIB)) for _ in range(3)]
            too_large = [executor.submit(len, bytes(17 * MIB)), executor.submit(bytes, 17 * MIB)]
            fitting += [executor.submit(bytes, bytes(10 * MIB)) for _ in range(3)]
            assert [type(future.exception()) for future in too_large] == [convene.NoSpace] * 2
            assert [len(future.result()) for future in fitting] == [10 * MIB] * 6
        with mp.get_context("fork").Pool(1) as pool:
            pool.apply_async(bytes, (17 * MIB,), error_callback=lambda error: print(error.code))
            assert len(pool.apply(bytes, (10 * MIB,))) == 10 * MIB
    """
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("it needs a mount namespace")
    mount = f'mount -t tmpfs -o size=16m,mode=700 none {directory} && exec "$@"'
    assert launch(["unshare", "-rm", "sh", "-c", mount, "sh", *python_command(code)]).finish() == "no_space\n"


def count_and_die(semaphore: Any) -> None:
    semaphore.release()
    die()


def test_a_job_that_is_being_pickled_counts_when_workers_are_added() -> None:
    pickling, submitted = threading.Event(), threading.Event()

    class Slow:
        def __reduce__(self) -> tuple[Any, ...]:
            pickling.set()
            submitted.wait(PATIENCE)
            return int, ()

    with ProcessPoolExecutor(3, mp.get_context("spawn")) as executor:
        executor.submit(id, Slow())
        assert pickling.wait(PATIENCE)
        executor.submit(int)
        workers = len(executor._processes)
        submitted.set()
    assert workers == 2


def test_a_job_gets_its_attempts_and_no_more() -> None:
    runs = mp.Semaphore(0)
    with ProcessPoolExecutor(2, FORK, attempts=3) as executor:
        assert isinstance(executor.submit(count_and_die, runs).exception(), convene.TaskFailed)
    assert runs.get_value() == 3


def test_a_late_job_loses_its_worker_and_waiting_does_not_count() -> None:
    with ProcessPoolExecutor(1, FORK, attempts=2, task_timeout=1) as executor:
        first, late = executor.submit(os.getpid), executor.submit(signal.pause)
        behind = executor.submit(os.getpid)
        with pytest.raises(TimeoutError, match="more than 1"):
            late.result()
        assert behind.result() != first.result()


def test_a_pool_whose_workers_cannot_start_fails_its_jobs(capfd: pytest.CaptureFixture[str]) -> None:
    with FORK.Pool(1, int, ("no number",)) as pool:
        for _ in range(2):
            with pytest.raises(BrokenProcessPool, match="failed to start"):
                pool.map(abs, range(10))


def test_imap_reads_only_so_far_ahead() -> None:
    numbers = count()
    with FORK.Pool(1) as pool:
        results = pool.imap(time.sleep, (0 if number < 3 else 600 for number in numbers))
        assert list(islice(results, 3)) == [None] * 3
        time.sleep(0.2)
    assert next(numbers) < 5000


@pytest.mark.parametrize(
    "bad", [{"max_workers": 0}, {"attempts": 0}, {"task_timeout": 0}, {"max_tasks_per_child": 0}]
)
def test_bad_options_are_refused(bad: dict[str, Any]) -> None:
    with pytest.raises(ValueError, match=next(iter(bad))):
        ProcessPoolExecutor(**bad)


WAYS_TO_WAIT = {
    "Pool": "with mp.Pool(2) as pool: pool.map(job, range(99), 1)",
    "Pool, with no block": "mp.Pool(2).map(job, range(99), 1)",
    "result": "with ProcessPoolExecutor(2) as pool: [pool.submit(job, i) for i in range(99)][0].result()",
    "shutdown": "with ProcessPoolExecutor(2) as pool: [pool.submit(job, i) for i in range(99)]",
    "no block": "pool = ProcessPoolExecutor(2); [pool.submit(job, i) for i in range(99)]; time.sleep(600)",
}


@pytest.mark.parametrize("whole_group", [True, False])
@pytest.mark.parametrize("way", WAYS_TO_WAIT)
def test_ctrl_c_ends_a_pool_and_leaves_nothing(
    way: str, whole_group: bool, launch: Launch, directory: Path
) -> None:
    program = launch(f"""
        import convene.multiprocessing as mp
        from convene import ProcessPoolExecutor
        def job(_):
            os.write(1, b"running\\n")
            time.sleep(600)
        os.setsid()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Python's own waits miss a signal that comes just before they block, until the next one.
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
        mp.set_start_method("fork")
        lock, items = mp.Lock(), mp.Queue()
        {WAYS_TO_WAIT[way]}
    """)
    assert [program.read(), program.read()] == ["running"] * 2
    (os.killpg if whole_group else os.kill)(program.pid, signal.SIGINT)
    assert program.process.wait(PATIENCE) == -signal.SIGINT
    with pytest.raises(ProcessLookupError):
        os.killpg(program.pid, 0)
    assert os.listdir(directory) == []


def test_shutdown_notices_a_ctrl_c_that_does_not_wake_it(launch: Launch) -> None:
    program = launch("""
        import _thread, multiprocessing
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with convene.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
            executor.submit(time.sleep, 600)
            threading.Timer(0.1, _thread.interrupt_main).start()
    """)
    assert program.process.wait(PATIENCE) == -signal.SIGINT


# Real programs


def test_asyncio_runs_jobs_in_the_executor(executor: ProcessPoolExecutor) -> None:
    async def main() -> Any:
        run = asyncio.get_running_loop().run_in_executor
        return await asyncio.gather(run(executor, die), run(executor, abs, -1), return_exceptions=True)

    lost, result = asyncio.run(main())
    assert (type(lost), result) == (convene.TaskFailed, 1)


def test_logging_goes_on_after_a_kill() -> None:
    records, kept = FORK.Queue(), logging.handlers.BufferingHandler(10**9)

    def log(text: str, times: int) -> None:
        (logger := logging.Logger("child")).addHandler(logging.handlers.QueueHandler(records))
        for _ in range(times):
            logger.error(text)

    (victim := FORK.Process(target=log, args=("x" * 100_000, 1000))).start()
    eventually(lambda: not records.empty())
    victim.kill()
    (survivor := FORK.Process(target=log, args=("still here", 1))).start()
    victim.join()
    survivor.join()
    (listener := logging.handlers.QueueListener(records, kept)).start()
    listener.stop()
    assert {record.message for record in kept.buffer} == {"x" * 100_000, "still here"}


def test_packages_take_our_context_or_executor(launch: Launch) -> None:
    launch("""
        import aioprocessing, dask, pebble
        import convene.multiprocessing as mp
        context = mp.get_context("fork")

        with pebble.ProcessPool(2, context=context) as pool:
            assert list(pool.map(abs, [-1, -2]).result()) == [1, 2]

        with convene.ProcessPoolExecutor(2, context) as executor:
            total = dask.delayed(sum)([dask.delayed(pow)(i, 2) for i in range(10)])
            assert total.compute(scheduler=executor) == 285

        async def main():
            items, lock = aioprocessing.AioQueue(context=context), aioprocessing.AioLock(context=context)
            assert type(items._obj).__module__.startswith("convene")
            (child := context.Process(target=items.put, args=("hello",))).start()
            async with lock:
                assert await items.coro_get() == "hello"
            child.join()
        asyncio.run(main())
    """).finish()


def test_the_standard_pools_take_our_context() -> None:
    with concurrent.futures.ProcessPoolExecutor(2, FORK) as executor:
        assert list(executor.map(abs, range(-20, 0))) == list(range(20, 0, -1))
    with multiprocessing.pool.Pool(2, context=FORK) as pool:
        assert pool.map(abs, [-1]) == [1]


def test_the_module_has_all_standard_names() -> None:
    assert all(
        hasattr(mp, name) for name in [*multiprocessing.__all__, "connection", "shared_memory", "SUBDEBUG"]
    )
    assert not hasattr(mp, "nothing")
    assert isinstance(mp.Value("i").get_lock(), mp.RLock)
    assert pickle.loads(pickle.dumps(FORK)).get_start_method() == "fork"


def test_the_submodules_have_our_classes_and_else_the_standard_ones(launch: Launch) -> None:
    launch("""
        import multiprocessing.connection, multiprocessing.pool
        import convene.multiprocessing.connection
        from convene.multiprocessing import Process, get_context, synchronize
        from convene.multiprocessing.pool import Pool, ThreadPool
        from convene.multiprocessing.queues import Empty, Queue
        from convene.multiprocessing.sharedctypes import RawValue, Value

        context = get_context("fork")
        assert convene.multiprocessing.connection is multiprocessing.connection
        assert (ThreadPool, Process) == (multiprocessing.pool.ThreadPool, multiprocessing.Process)
        assert isinstance(context, multiprocessing.context.ForkContext)
        assert type(Queue(1, ctx=context)) is context.Queue
        assert type(Value("i").get_lock()) is synchronize.RLock is context.RLock
        with Pool(1, context=context) as pool:
            result = pool.apply_async(os._exit, (1,))
            result.wait()
            assert not result.successful()
    """).finish()


def test_importing_convene_imports_none_of_this(launch: Launch) -> None:
    code = "import sys, convene; print([name for name in sys.modules if 'multiprocessing' in name])"
    assert launch([sys.executable, "-c", code]).finish() == "[]\n"
