"""The child of `spawn` begins and ends as a multiprocessing.Process does."""

import textwrap

import pytest

import convene
from support import Launch, eventually

RUN = {
    "multiprocessing": """
        import multiprocessing
        def run(function, *args):
            process = multiprocessing.get_context("fork").Process(target=function, args=args)
            process.start()
            process.join()
            assert process.exitcode == 0
    """,
    "convene": """
        import multiprocessing
        def run(function, *args):
            wg = api.WaitGroup.create()
            wg.spawn(function, *args)
            wg.wait()
    """,
}

# Each program, with what it prints.
ALIKE = {
    "a queue is flushed": (
        """
        results = multiprocessing.Queue()
        results.put(0)  # Starts the thread that a child does not inherit.
        assert results.get() == 0
        for i in range(3):
            run(results.put, i)
        print(*(results.get(timeout=30) for _ in range(3)))
        """,
        "0 1 2",
    ),
    "threads are joined": (
        """
        def job():
            threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
            threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
        run(job)
        print("parent")
        """,
        "thread parent",
    ),
    "a manager gets a connection of its own": (
        """
        with multiprocessing.Manager() as manager:
            items = manager.list([1])
            assert len(items) == 1
            inherited = items._tls.connection
            run(lambda: items.append(len(items) and items._tls.connection is inherited))
            print(*items)
        """,
        "1 False",
    ),
    "a lock of the parent is not the child's": (
        """
        lock = multiprocessing.RLock()
        with lock:
            run(lambda: print(lock.acquire(False)))
        """,
        "False",
    ),
    "its own children are joined, and the parent's clean-up is not run": (
        """
        import atexit
        atexit.register(print, "exit")
        def job():
            parent = multiprocessing.parent_process()
            print(parent.pid == os.getppid(), parent.is_alive(), repr(sys.stdin.read()))
            fork = multiprocessing.get_context("fork")
            fork.Process(target=lambda: (time.sleep(0.05), print("grandchild"))).start()
        run(job)
        print("parent")
        """,
        "True True '' grandchild parent exit",
    ),
    "it can run its own event loop": (
        """
        async def main():
            run(lambda: print(asyncio.run(asyncio.sleep(0, "inner"))))
        asyncio.run(main())
        """,
        "inner",
    ),
}


@pytest.mark.parametrize("library", RUN)
@pytest.mark.parametrize("case", ALIKE)
def test_as_in_multiprocessing(launch: Launch, library: str, case: str) -> None:
    code, expected = ALIKE[case]
    assert launch(textwrap.dedent(RUN[library]) + textwrap.dedent(code)).finish().split() == expected.split()


def test_a_thread_of_an_executor_may_spawn(launch: Launch) -> None:
    code = """
        from concurrent.futures import ThreadPoolExecutor
        wg = api.WaitGroup.create()
        with ThreadPoolExecutor() as pool:
            pool.submit(int).result()
            pool.submit(wg.spawn, print, "child").result()
        wg.wait()
    """
    assert launch(code).finish() == "child\n"


@pytest.mark.parametrize(("name", "reason"), [("SIGTERM", "SIGTERM"), ("SIGINT", "KeyboardInterrupt")])
def test_a_signal_stops_the_child_and_not_its_server(launch: Launch, name: str, reason: str) -> None:
    code = f"""
        sys.stderr = open(os.devnull, "w")
        async def main():
            handled = asyncio.Queue()
            for number in signal.{name}, signal.SIGUSR1:
                asyncio.get_running_loop().add_signal_handler(number, handled.put_nowait, number)
            wg = api.WaitGroup.create()
            os.kill(wg.spawn(lambda: [time.sleep(0.01) for _ in range(6000)]), signal.{name})
            try:
                await wg.wait_async()
            except api.TaskFailed as error:
                print("{reason}" in error.failures[0].reason)
            signal.raise_signal(signal.SIGUSR1)
            print(await handled.get() == signal.SIGUSR1)
        asyncio.run(main())
    """
    assert launch(code).finish() == "True\nTrue\n"


@pytest.mark.parametrize("when", ["before", "after_in_parent"])
def test_no_fork_hook_swallows_ctrl_c(launch: Launch, when: str) -> None:
    code = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.register_at_fork({when}=lambda: (signal.raise_signal(signal.SIGINT), print("whole")))
        wg = api.WaitGroup.create()
        try:
            wg.spawn(int)
        except KeyboardInterrupt:
            print("interrupted", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        wg.wait()
    """
    assert launch(code).finish() == "whole\ninterrupted True\n"


def test_python_prepares_before_any_fork_handler_runs(launch: Launch) -> None:
    """Those of gRPC and pyarrow take locks that other threads hold while they wait for the GIL."""
    code = """
        wg = api.WaitGroup.create()
        wg.spawn(int)
        order = []
        os.register_at_fork(before=lambda: order.append("python"))
        handler = ctypes.CFUNCTYPE(None)(lambda: order.append("library"))
        getattr(ctypes.CDLL(None), "__register_atfork")(handler, None, None, None)
        wg.spawn(int)
        wg.wait()
        ours, order = order, []
        if not os.fork():
            os._exit(0)
        print(ours == order == ["python", "library"])
    """
    assert launch(code).finish() == "True\n"


@pytest.mark.parametrize(
    ("body", "fails"),
    [
        ("with total.lock() as guard: guard.value += 1; sys.exit(0)", True),
        ("guard = total.lock(); guard.value += 1; sys.exit()", True),
        ("with total.lock() as guard: guard.value; sys.exit(0)", False),
    ],
)
def test_an_exit_that_loses_an_update_is_no_success(launch: Launch, body: str, fails: bool) -> None:
    wg = convene.WaitGroup.create("wg")
    launch(f"""
        sys.stderr = open(os.devnull, "w")
        total = api.Shared.create(ctype=ctypes.c_int)
        def job():
            {body}
        api.WaitGroup.open("wg").spawn(job)
    """).finish()
    eventually(lambda: wg.status().count == 0)
    assert ["rolled back" in failure.reason for failure in wg.clear_failures()] == [True] * fails
