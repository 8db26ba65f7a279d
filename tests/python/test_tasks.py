"""WaitGroup, Barrier and Semaphore, in shared memory and through a daemon alike."""

import math
import pickle
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

import pytest

import convene
from support import LAZY_FUNCTIONS, PATIENCE, Launch, eventually


def test_a_wait_ends_when_every_unit_is_done(api: Any) -> None:
    wg = api.WaitGroup.create("build", count=2)
    with wg.claim("db"):
        assert (wg.status().count, wg.status().unclaimed) == (2, 1)
        assert [holder.label for holder in wg.status().holders] == ["db"]
    assert not wg.wait_for(0)
    wg.add(2)
    wg.add(-2)
    wg.done()
    wg.wait(timeout=timedelta(seconds=PATIENCE))
    assert wg.wait_for(math.inf)
    with pytest.raises(convene.NegativeCount):
        wg.done()


def test_an_exception_fails_the_task_with_its_text(api: Any) -> None:
    wg = api.WaitGroup.create()
    with pytest.raises(KeyError), wg.start("db"):
        raise KeyError("no such table")
    assert wg.failed()
    with pytest.raises(convene.TaskFailed, match="no such table") as caught:
        wg.wait()
    error = pickle.loads(pickle.dumps(caught.value))
    [failure] = error.failures
    assert (failure.label, failure.reason, failure.lost) == ("db", "KeyError: 'no such table'", False)
    assert (error.failure_count, error.code, str(error)) == (1, "task_failed", str(caught.value))
    assert str(failure) in str(error)
    assert wg.clear_failures() == [failure]
    wg.wait()


def test_any_text_can_be_a_reason(api: Any) -> None:
    wg = api.WaitGroup.create()
    with pytest.raises(OSError, match="long"), wg.start("caf\udce9"):
        raise OSError("\udce9\n" + "long " * 100_000)
    wg.start().fail("")
    first, second = wg.clear_failures()
    assert first.reason.startswith("OSError: \\udce9\nlong")
    assert not second.lost


def test_a_dropped_task_fails(api: Any) -> None:
    wg = api.WaitGroup.create()
    wg.start("forgotten")
    with pytest.raises(convene.TaskFailed, match="forgotten"):
        wg.wait(PATIENCE)


def test_a_timeout_says_who_is_missing(api: Any) -> None:
    wg = api.WaitGroup.create("boot", count=1, members=["db", "web"])
    wg.expect("cache")
    with wg.claim("db"), pytest.raises(TimeoutError, match=r"web.*cache|cache.*web"):
        wg.wait(timeout=0.01)
    assert sorted(wg.status().missing) == ["cache", "web"]
    wg.claim("anybody").done()
    with pytest.raises(convene.NothingToClaim, match="web"):
        wg.claim("anybody")


def test_a_failure_report_lists_what_never_ran(api: Any) -> None:
    wg = api.WaitGroup.create("boot", ["db", "web"])
    wg.claim("db").fail("disk full")
    with pytest.raises(convene.TaskFailed) as caught:
        wg.wait(fail_fast=True)
    assert (caught.value.unclaimed, caught.value.missing) == (1, ["web"])
    assert not wg.wait_for(2.5, keep_going=True)


def test_a_killed_worker_is_named(api: Any, launch: Launch) -> None:
    wg = api.WaitGroup.create("build", 1)
    options = "" if api is convene else "ttl=1"
    worker = launch(
        f"task = api.WaitGroup.open('build', {options}).claim('w'); print(); input()", api.__name__
    )
    worker.read()
    worker.kill()
    with pytest.raises(convene.TaskFailed) as caught:
        wg.wait(PATIENCE)
    [failure] = caught.value.failures
    assert (failure.label, failure.lost, failure.pid) == ("w", True, worker.pid if api is convene else 0)


def test_a_limit_makes_tasks_wait_for_room(api: Any) -> None:
    wg = api.WaitGroup.create("jobs", 1, limit=1)
    with wg.start("first"):
        assert (wg.try_start(), wg.try_claim(), wg.try_start_for(0.01), wg.try_claim_for(-1)) == (None,) * 4
        with pytest.raises(convene.TimedOut, match="first"):
            wg.claim(timeout=0.01)
    wg.try_claim().done()
    assert (wg.status().size, wg.status().count) == (1, 0)


def test_a_timeout_ends_the_wait_for_room_and_runs_nothing(api: Any) -> None:
    wg = api.WaitGroup.create("jobs", limit=1)
    calls = [partial(wg.go, int)]
    if api is convene:
        calls += [partial(wg.spawn, int), partial(wg.exec, ["true"])]
    with wg.start("first"):
        for call in calls:
            with pytest.raises(convene.TimedOut, match="first"):
                call(timeout=0.01)
        assert wg.status().count == 1
    for call in calls:
        call(timeout=PATIENCE)
    wg.wait(PATIENCE)


@pytest.fixture
def tracebacks(monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> Callable[[], str]:
    """Give what threads have printed, as they do outside pytest."""
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    return lambda: capsys.readouterr().err


def test_go_runs_a_function_as_a_task(api: Any, tracebacks: Callable[[], str]) -> None:
    wg = api.WaitGroup.create()
    results: list[int] = []

    def divide() -> float:
        return 1 / 0

    wg.go(results.append, 7)
    wg.go(divide, label="division")
    with pytest.raises(convene.TaskFailed, match=r"division.*ZeroDivisionError"):
        wg.wait(PATIENCE)
    assert results == [7]
    assert "in divide" in tracebacks()


def test_a_task_that_was_told_names_the_cause_once(api: Any, tracebacks: Callable[[], str]) -> None:
    first, second, third = (api.WaitGroup.create() for _ in range(3))
    first.start("culprit").fail("disk full")
    reason = f"stopped because {first.status().failures[0]}"

    def wrap(in_group: bool) -> None:
        try:
            second.wait()
        except convene.TaskFailed as error:
            raise ExceptionGroup("both", [error, error]) if in_group else RuntimeError("giving up") from error

    with pytest.raises(convene.TaskFailed) as told, second.start():
        first.wait()
    third.go(wrap, False)
    third.go(wrap, True)
    if api is convene:
        third.spawn(second.wait)
    with pytest.raises(convene.TaskFailed) as caught:
        third.wait(PATIENCE)
    assert {failure.reason for failure in caught.value.failures} == {reason} == {told.value.reason}


@pytest.mark.usefixtures("tracebacks")
@pytest.mark.parametrize("lazy", LAZY_FUNCTIONS)
def test_work_that_never_ran_is_no_success(api: Any, lazy: Any) -> None:
    wg = api.WaitGroup.create()
    for run in [wg.go, wg.spawn] if api is convene else [wg.go]:
        with pytest.raises(TypeError, match="plain function"):
            run(lazy)
        assert (wg.status().count, wg.failed()) == (0, False)
        run(lambda: lazy())
        with pytest.raises(convene.TaskFailed, match=r"TypeError.*nothing runs"):
            wg.wait(PATIENCE)
        wg.clear_failures()


def test_a_barrier_keeps_members_in_step(api: Any) -> None:
    step = api.Barrier.create("step", 3)
    arrivals: list[int] = []

    def work() -> None:
        with step.join() as me:
            for phase in range(20):
                arrivals.append(phase)
                assert me.arrive_and_wait() == phase

    threads = [threading.Thread(target=work) for _ in range(api.Barrier.open("step").parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert arrivals == sorted(list(range(20)) * 3)


def test_an_arrival_outlasts_a_timeout(api: Any) -> None:
    step = api.Barrier.open_or_create("step", ["a", "b"])
    with step.join("a") as a, step.join("b") as b:
        with pytest.raises(TimeoutError, match='"b"'):
            a.arrive_and_wait(timeout=0.01)
        assert not a.arrive_and_wait_for(0)
        assert b.arrive_and_wait() == a.arrive_and_wait() == 0
        b.arrive_and_drop()
        assert (a.arrive_and_wait(), a.phase) == (1, 2)
        with pytest.raises(convene.NotOwner):
            b.arrive_and_wait()


def test_an_exception_breaks_the_barrier(api: Any) -> None:
    step = api.Barrier.create("step", 2)
    survivor = step.join("a")
    with pytest.raises(MemoryError), step.join("b"):
        raise MemoryError("on the GPU")
    with pytest.raises(convene.TaskFailed, match=r'broken.*"b".*MemoryError: on the GPU'), survivor:
        survivor.arrive_and_wait()


def test_permits_have_their_own_slots_and_rising_tokens(api: Any) -> None:
    gpus = api.Semaphore.open_or_create("gpus", 2)
    with gpus.acquire("a") as a, gpus.acquire("b") as b:
        assert ({a.slot, b.slot}, a.token < b.token) == ({0, 1}, True)
        assert {holder.label: holder.slot for holder in gpus.status().holders} == {"a": a.slot, "b": b.slot}
        assert (gpus.try_acquire(), gpus.try_acquire_for(0.01)) == (None, None)
        with pytest.raises(TimeoutError):
            gpus.acquire(timeout=0)
        b.release()
        with gpus.acquire() as c:
            assert c.slot == b.slot
        a.check()
    assert api.Semaphore.open("gpus").slots == 2


def test_objects_are_found_listed_and_removed(api: Any) -> None:
    with pytest.raises(convene.NotFound):
        api.WaitGroup.open("late", appear_timeout=0.01)
    made: list[Any] = []
    threading.Timer(0.05, lambda: made.append(api.WaitGroup.create("late", 1, linger=math.inf))).start()
    wg = api.WaitGroup.open("late", appear_timeout=PATIENCE)
    eventually(lambda: made)
    gpus = api.Semaphore.create("gpus", 2, linger=30)
    listed = [(each.name, each.kind, each.linger) for each in api.list()]
    assert listed == [(gpus.name, convene.Kind.SEMAPHORE, 30), ("late", "WaitGroup", math.inf)]
    with pytest.raises(convene.AlreadyExists):
        api.WaitGroup.create("late")
    with pytest.raises(convene.WrongKind):
        api.Barrier.open("late")
    with pytest.raises(convene.WrongKind, match=r"2.*3|3.*2"):
        api.Semaphore.open_or_create("gpus", 3)

    def remove() -> None:
        eventually(lambda: api.status("late").waiters)
        api.remove("late")

    remover = threading.Thread(target=remove)
    remover.start()
    with pytest.raises(convene.Removed):
        wg.wait(PATIENCE)
    remover.join()


def test_handles_pickle_and_show_their_names(api: Any) -> None:
    wg, step, gpus = (
        api.WaitGroup.create("wg"),
        api.Barrier.create("step", 1),
        api.Semaphore.create("gpus", 1),
    )
    for handle in wg, step, gpus:
        assert repr(handle).startswith(f"<{api.__name__}.{handle.status().kind} '{handle.name}'")
        assert pickle.loads(pickle.dumps(handle)).status() == handle.status()
    with wg.start("db") as task, step.join("a") as me, gpus.acquire("t") as permit:
        assert repr(task) == f"<{api.__name__}.Task 'db' of 'wg'>"
        assert repr(permit) == f"<{api.__name__}.Permit 't' of 'gpus', slot 0>"
        for held in task, me, permit:
            with pytest.raises(TypeError, match="belongs to its process"):
                pickle.dumps(held)


def test_bad_arguments_get_the_usual_errors_and_change_nothing(api: Any) -> None:
    wg, gpus = api.WaitGroup.create("wg"), api.Semaphore.create("gpus")
    cases: dict[type[Exception], list[str]] = {
        TypeError: [
            "api.WaitGroup()",
            "api.WaitGroup.create(7)",
            "api.WaitGroup.create(None)",
            "api.WaitGroup.create('x', 1.5)",
            "api.WaitGroup.create('x', 'db')",
            "api.WaitGroup.create('x', members='db')",
            "api.WaitGroup.create('x', members=[1])",
            "api.WaitGroup.create('x', linger='1h')",
            "api.WaitGroup.create('x', colour='red')",
            "api.Semaphore.create('x', None)",
            "api.status(b'wg')",
            "wg.add('1')",
            "wg.expect(None)",
            "wg.start(3)",
            "wg.start(timeout='soon')",
            "wg.wait('soon')",
            "wg.go(None)",
            "gpus.acquire(None)",
        ],
        ValueError: [
            "api.WaitGroup.create('a/b')",
            "api.WaitGroup.create('a\\0b')",
            "api.WaitGroup.open_or_create('')",
            "api.WaitGroup.create('x', -1)",
            "api.WaitGroup.create('x', limit=0)",
            "api.WaitGroup.create('x', linger=-1)",
            "api.WaitGroup.create('x', members=['a', 'a'])",
            "api.WaitGroup.create('x', members=['a' * 2000])",
            "api.Barrier.create('x')",
            "api.Barrier.create('x', 3, members=['a'])",
            "api.Semaphore.create('x', 0)",
            "wg.wait(float('nan'))",
        ],
        OverflowError: ["wg.add(2**64)", "api.Semaphore.create('x', -(2**64))"],
        convene.LimitReached: ["wg.add(2**40)", "api.Barrier.create('x', 2**40)"],
    }
    for error, calls in cases.items():
        for call in calls:
            with pytest.raises(error):
                eval(call, {"api": api, "wg": wg, "gpus": gpus})
    with wg.start() as task, pytest.raises(TypeError):
        task.fail(None)
    assert [(each.name, each.count, each.failure_count) for each in api.list()] == [
        ("gpus", 0, 0),
        ("wg", 0, 0),
    ]
