"""Retries, replacements, restarts and once."""

import asyncio
import math
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pytest

import convene
import rank
from support import LAZY_FUNCTIONS, PATIENCE, Launch, eventually_async, python_command


def test_a_claim_retries_a_member_that_failed(api: Any) -> None:
    wg = api.WaitGroup.create(members=["db"])
    before = datetime.now(UTC) - timedelta(seconds=1)
    wg.claim("db").fail("disk full")
    with pytest.raises(convene.TaskFailed) as caught:
        wg.wait()
    assert caught.value.failures[0].time
    assert before <= caught.value.failures[0].time <= datetime.now(UTC)
    with wg.claim("db"):
        assert not wg.failed()
    wg.wait(0)


def test_a_place_stays_open_for_a_replacement(api: Any) -> None:
    wg = api.WaitGroup.create("wg", ["db"], replace_within=timedelta(hours=1))
    wg.claim("db").fail("disk full")
    status = wg.status()
    assert (status.replace_within, status.missing, status.failures) == (3600, ["db"], [])
    assert [(each.label, each.reason) for each in status.vacancies] == [("db", "disk full")]
    with pytest.raises(TimeoutError, match="disk full"):
        wg.wait(0.01)
    with pytest.raises(convene.WrongKind):
        api.WaitGroup.open_or_create("wg", replace_within=1)
    api.WaitGroup.open_or_create("wg").claim("db").done()
    wg.wait(0)


def test_with_no_replacement_all_are_told_who_failed(api: Any) -> None:
    step = api.Barrier.create(members=["a", "b"], replace_within=0.05)
    step.join("a").fail("out of memory")
    with pytest.raises(convene.TaskFailed, match=r'"a".*out of memory'), step.join("b") as me:
        me.arrive_and_wait(PATIENCE)


def test_a_replacement_begins_at_the_unfinished_phase(api: Any) -> None:
    step = api.Barrier.open_or_create("step", ["a", "b"], replace_within=math.inf)

    async def meet(*members: Any) -> list[tuple[int, int]]:
        await asyncio.gather(*(me.arrive_and_wait_async(PATIENCE) for me in members))
        return [(me.phase, me.replacements) for me in members]

    async def test() -> None:
        async with await step.join_async("a") as a, step.join("b") as b:
            assert await meet(a, b) == [(1, 0)] * 2
            assert not b.arrive_and_wait_for(0)
            b.fail("lost its GPU")
            assert not a.arrive_and_wait_for(0)
            async with await step.join_async("b", timeout=PATIENCE) as again:
                assert (again.phase, again.replacements) == (1, 0)
                assert await meet(a, again) == [(2, 1)] * 2

    asyncio.run(test())


@pytest.mark.parametrize("bad", [-1, math.nan, "soon"])
def test_a_time_to_replace_must_make_sense(api: Any, bad: object) -> None:
    for kind in api.WaitGroup, api.Barrier:
        with pytest.raises((ValueError, TypeError)):
            kind.create("x", ["a"], replace_within=bad)
    assert api.list() == []


@pytest.mark.parametrize("under_asyncio", [False, True])
def test_once_runs_again_only_after_a_failure(api: Any, under_asyncio: bool) -> None:
    def once(function: Callable[..., object], *args: object) -> object:
        if under_asyncio:
            return asyncio.run(api.once_async("setup", partial(function, *args)))
        return api.once("setup", partial(function, *args))

    runs: list[str] = []
    with pytest.raises(ZeroDivisionError):
        once(divmod, 1, 0)
    with pytest.raises(convene.NothingToClaim):
        once(api.WaitGroup.create().claim)
    for lazy in LAZY_FUNCTIONS[1:3]:
        with pytest.raises(TypeError):
            once(lazy)
    assert [once(runs.append, "first"), once(runs.append, "second")] == [True, False]
    api.remove("setup")
    assert once(runs.append, "after removal")
    assert runs == ["first", "after removal"]
    api.WaitGroup.create("other", linger=60)
    with pytest.raises(convene.WrongKind):
        api.once("other", int)


def test_others_wait_for_once_and_take_over_after_a_cancellation(api: Any) -> None:
    runs: list[int] = []

    async def migrate(number: int) -> None:
        runs.append(number)
        await asyncio.sleep(PATIENCE if number == 0 else 0)

    async def test() -> None:
        first = asyncio.create_task(api.once_async("migrate", partial(migrate, 0)))
        await eventually_async(lambda: runs)
        with pytest.raises(TimeoutError):
            api.once("migrate", int, timeout=0.01)
        others = asyncio.gather(*(api.once_async("migrate", partial(migrate, 1)) for _ in range(5)))
        await eventually_async(lambda: api.status("migrate").waiters == 5)
        first.cancel()
        assert sorted(await others) == [False] * 4 + [True]

    asyncio.run(test())
    assert runs == [0, 1]


def test_once_under_a_storm_of_kills(launch: Launch, tmp_path: Path) -> None:
    """A lock that the kernel frees shows two runners at a time. The log shows runs and returns in order."""
    code = f"""
        import fcntl, random
        moments = random.Random(1)
        log = os.open({str(tmp_path / "log")!r}, os.O_CREAT | os.O_APPEND | os.O_WRONLY)

        def note(name, event):
            os.write(log, f"{{name}} {{event}}\\n".encode())

        def work(name):
            with open({str(tmp_path / "lock")!r}, "w") as lock:
                try:
                    fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except OSError:
                    note(name, "overlapped")
                note(name, "began")
                time.sleep(0.002)
                note(name, "finished")

        def caller(name, life):
            signal.setitimer(signal.ITIMER_REAL, life)  # Its signal kills, at any instruction.
            note(name, "ran" if api.once(name, lambda: work(name)) else "returned")

        for name in map(str, range(15)):
            callers = api.WaitGroup.create()
            for life in [moments.uniform(1e-5, 0.003) for _ in range(7)] + [0]:
                callers.spawn(caller, name, life)
            try:
                callers.wait(60)
            except api.TaskFailed as error:
                assert all(failure.lost for failure in error.failures), error
    """
    launch(code).finish()
    lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    for name in map(str, range(15)):
        events = [event for each, event in lines if each == name]
        first_return = next(index for index, event in enumerate(events) if event in ("ran", "returned"))
        assert "overlapped" not in events
        assert events[first_return - 1] == "finished"
        assert set(events[first_return:]) <= {"ran", "returned"}
        assert events.count("ran") <= 1


@pytest.mark.timeout(400)  # Each remote death takes a ttl to notice.
def test_a_job_in_lock_step_survives_thirty_kills(api: Any, tmp_path: Path) -> None:
    path, log = tmp_path / "numbers", tmp_path / "log"
    path.write_bytes(bytes(8 * 2 * rank.RANKS))
    names = [f"rank{number}" for number in range(rank.RANKS)]
    step = convene.Barrier.create(members=names, replace_within=PATIENCE)
    workers = convene.WaitGroup.create()
    try:
        for number, name in enumerate(names):
            command = [
                sys.executable,
                rank.__file__,
                api.__name__,
                step.name,
                str(number),
                str(path),
                str(log),
            ]
            workers.exec(command, label=name, restarts=len(rank.deaths_of(number)))
        workers.wait()
    finally:
        workers.terminate(0)
    row = [0] * rank.RANKS
    for index in range(rank.STEPS):
        row = [rank.next_value(row, number, index) for number in range(rank.RANKS)]
    assert memoryview(path.read_bytes()).cast("q").tolist()[: rank.RANKS] == row
    assert len(log.read_text().split()) == rank.RANKS + 30  # No survivor was started again.


def test_a_program_is_restarted_only_so_often(tmp_path: Path) -> None:
    wg = convene.WaitGroup.create()
    wg.exec(["sh", "-c", "echo $CONVENE_ATTEMPT >>log; exit 3"], restarts=2, working_directory=tmp_path)
    with pytest.raises(convene.TaskFailed, match="1 task"):
        wg.wait(PATIENCE)
    assert (tmp_path / "log").read_text().split() == ["1", "2", "3"]
    with pytest.raises(convene.InvalidArgument):
        wg.exec(["true"], restarts=-1)


@pytest.mark.parametrize("by_name", [False, True])
def test_the_end_of_a_ready_program_is_reported(by_name: bool, directory: Path) -> None:
    boot, services = convene.WaitGroup.create(), convene.WaitGroup.create()
    command = python_command("api.notify_ready(); api.WaitGroup.open('go', appear_timeout=60); sys.exit(7)")
    boot.exec(command, label="web", until_ready=True, then=services.name if by_name else services)
    boot.wait(PATIENCE)
    assert [holder.label for holder in services.status().holders] == ["web"]
    convene.WaitGroup.create("go", linger=60)
    with pytest.raises(convene.TaskFailed, match=r'"web".*7'):
        services.wait(PATIENCE)
    for then, until_ready in (
        (services, False),
        (convene.WaitGroup.create(directory=directory / "other"), True),
    ):
        with pytest.raises(convene.InvalidArgument):
            boot.exec(["true"], until_ready=until_ready, then=then)


@pytest.mark.parametrize("call", ["wg.terminate(0.1)", "asyncio.run(wg.terminate_async(0.1))"])
def test_terminate_asks_and_then_kills(launch: Launch, call: str) -> None:
    code = f"""
        wg, ready = api.WaitGroup.create(), api.WaitGroup.create(count=1)
        wg.exec(["sleep", "600"], label="obeys", restarts=5)
        ignore = lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)
        wg.spawn(lambda: (ignore(), ready.done(), time.sleep(600)), label="ignores")
        ready.wait()
        {call}
        try:
            wg.wait(60)
        except api.TaskFailed as error:
            print(*sorted(each.label + each.reason.rpartition("SIG")[2][:4] for each in error.failures))
    """
    assert launch(code).finish() == "ignoresKILL obeysTERM\n"
