"""What only convene.remote does: leases, repeats, addresses and TLS."""

import asyncio
import multiprocessing
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pytest

import convene
from support import PATIENCE, Daemon, Launch, eventually

TTL = 4  # Long enough for a busy machine.


@pytest.fixture
def remote() -> Any:
    # Not imported above, so that a run of the local tests forks without gRPC.
    import convene.remote

    return convene.remote


def test_a_lease_is_renewed_even_while_the_gil_is_held(daemon: Daemon, launch: Launch) -> None:
    wg = convene.WaitGroup.create("wg", 2)
    code = f"""
        with api.WaitGroup.open("wg", ttl={TTL}).claim() as task:
            ctypes.{{}}(None).sleep({TTL} + 2)
            time.sleep(0.2)
            print(task.lost.is_set())
    """
    workers = [launch(code.format(library), "convene.remote") for library in ("CDLL", "PyDLL")]
    assert [worker.finish() for worker in workers] == ["False\n", "False\n"]
    wg.wait(0)


def test_a_stopped_worker_loses_its_lease_and_learns_of_it(daemon: Daemon, launch: Launch) -> None:
    wg = convene.WaitGroup.create("wg", 1)
    code = """
        task = api.WaitGroup.open("wg", ttl=1).claim("sleepy")
        print()
        task.lost.wait()
        try:
            task.done()
        except convene.LeaseExpired:
            print("told")
    """
    worker = launch(code, "convene.remote")
    worker.read()
    worker.signal(signal.SIGSTOP)
    with pytest.raises(convene.TaskFailed, match="sleepy"):
        wg.wait(PATIENCE)
    worker.signal(signal.SIGCONT)
    assert worker.finish() == "told\n"


def test_a_permit_that_ran_out_during_a_stop_fails_its_next_check(daemon: Daemon, launch: Launch) -> None:
    gpus = convene.Semaphore.create("gpus")
    code = """
        permit = convene.remote.Semaphore.open("gpus", ttl=1).acquire()
        print()
        signal.raise_signal(signal.SIGSTOP)
        try:
            permit.check()
        except convene.LeaseExpired:
            print("told")
    """
    holder = launch(code)
    holder.read()
    os.waitid(os.P_PID, holder.pid, os.WSTOPPED)
    with gpus.acquire(timeout=PATIENCE):
        holder.signal(signal.SIGCONT)
        assert holder.finish() == "told\n"


def test_an_exit_ends_leases_at_once_and_leaves_no_process(
    daemon: Daemon, launch: Launch, directory: Path
) -> None:
    def has_standby() -> bool:
        commands = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                commands.append(path.read_bytes())
        return any(b"renews leases" in command and bytes(directory) in command for command in commands)

    wg = convene.WaitGroup.create("wg", 1)
    worker = launch(
        "task = api.WaitGroup.open('wg', ttl=3600).claim('hasty'); print(); input()", "convene.remote"
    )
    worker.read()
    assert has_standby()
    worker.write()
    worker.finish()
    with pytest.raises(convene.TaskFailed, match=r"hasty.*exited"):
        wg.wait(0)
    eventually(lambda: not has_standby())


def test_a_silent_daemon_means_a_timeout_and_lost_leases(remote: Any, daemon: Daemon) -> None:
    wg = remote.WaitGroup.create(count=1)
    gpus = remote.Semaphore.create(ttl=1)
    permit = gpus.acquire()
    daemon.freeze()
    with ThreadPoolExecutor() as pool:
        acquiring = pool.submit(gpus.try_acquire_for, 0.01)
        assert not wg.wait_for(0.01)
        assert isinstance(acquiring.exception(), convene.Unavailable)
    assert permit.lost.wait(PATIENCE)
    for call in permit.check, permit.release:
        with pytest.raises(convene.LeaseExpired, match="another may have its slot"):
            call()


def test_tasks_and_waits_carry_on_through_a_restart(remote: Any, daemon: Daemon) -> None:
    local = convene.WaitGroup.create("wg")
    wg = remote.WaitGroup.open("wg", retry_for=45, ttl=PATIENCE)
    with ThreadPoolExecutor() as pool:
        task = wg.start()
        wait = pool.submit(wg.wait, PATIENCE)
        eventually(lambda: local.status().waiters)
        daemon.kill()
        done = pool.submit(task.done)
        daemon.start()
        done.result()
        wait.result()


class LossyProxy:
    """Passes connections on to the daemon. Once told to, it cuts one in place of passing an answer back."""

    def __init__(self, path: Path, target: Path) -> None:
        self.cut_when: Any = None
        self._target = target
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                server.connect(str(self._target))
                for ends in (client, server, False), (server, client, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket, answers: bool) -> None:
        with source, suppress(OSError):
            while data := source.recv(65536):
                if answers and self.cut_when is not None and self.cut_when():
                    self.cut_when = None
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_a_call_whose_answer_is_lost_counts_once(remote: Any, daemon: Daemon, directory: Path) -> None:
    local = convene.WaitGroup.create("wg")
    with closing(LossyProxy(directory / ".proxy", directory / ".convened.sock")) as proxy:
        wg = remote.WaitGroup.open("wg", address=directory / ".proxy")
        proxy.cut_when = lambda: local.status().count
        wg.add(2)
        assert (proxy.cut_when, local.status().count) == (None, 2)
        proxy.cut_when = lambda: local.status().holders
        with wg.claim():
            assert (proxy.cut_when, local.status().unclaimed) == (None, 1)
            proxy.cut_when = lambda: local.status().count == 1
        assert (proxy.cut_when, local.status().count, local.failed()) == (None, 1, False)


def test_calls_fail_over_or_say_where_no_daemon_is(remote: Any, daemon: Daemon, directory: Path) -> None:
    nowhere = f"unix:{directory}/.nowhere"
    with pytest.raises(convene.Unavailable, match=r"cannot connect.*nowhere.*start convened"):
        remote.list(address=nowhere, retry_for=0)
    assert remote.list(address=f"{nowhere}, {directory}", retry_for=0) == []


def test_bad_options_are_refused(remote: Any) -> None:
    tls = remote.Tls("missing.pem", "missing.key")
    cases: list[dict[str, object]] = [
        {"address": "localhost"},
        {"address": "http://localhost:1"},
        {"address": "localhost:70000", "insecure": True},
        {"address": "localhost:1"},
        {"address": "localhost:1", "insecure": True, "tls": tls},
        {"address": "localhost:1", "tls": tls},
        {"address": "/" + "x" * 200},
        {"ttl": 0},
        {"retry_for": 46},
    ]
    for options in cases:
        with pytest.raises(convene.InvalidArgument):
            remote.list(**options)


def make_certificates(place: Path) -> tuple[Path, Path, Path]:
    def issue(name: str, *more: str) -> None:
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name}"
        files = ["-out", f"{name}.pem", "-keyout", f"{name}.key"]
        subprocess.run([*command.split(), *files, *more], cwd=place, check=True, capture_output=True)

    place.mkdir()
    issue("ca")
    extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    issue("host", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
    return place / "host.pem", place / "host.key", place / "ca.pem"


def test_tcp_uses_mutual_tls(remote: Any, directory: Path, tmp_path: Path) -> None:
    ours, theirs = make_certificates(tmp_path / "ours"), make_certificates(tmp_path / "theirs")
    flags = [f"--tls-{flag}={file}" for flag, file in zip(("cert", "key", "ca"), ours, strict=True)]
    daemon = Daemon(directory, "--listen", "127.0.0.1:0", *flags)
    try:
        wg = remote.WaitGroup.create(address=daemon.tcp_address, tls=remote.Tls(*ours))
        with wg.start():
            assert "127.0.0.1" in wg.status().holders[0].address
        for tls in remote.Tls(*theirs[:2], ours[2]), remote.Tls(*ours[:2], theirs[2]):
            with pytest.raises(convene.Unavailable, match="each side's certificate"):
                remote.list(address=daemon.tcp_address, tls=tls, retry_for=0)
        with pytest.raises(convene.Unavailable, match="wants TLS"):
            remote.list(address=daemon.tcp_address, insecure=True, retry_for=0)
    finally:
        daemon.kill()


def test_a_forked_child_is_told_at_once_and_ends_nothing(daemon: Daemon, launch: Launch) -> None:
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        wg = api.WaitGroup.create()
        with wg.start():
            if not os.fork():
                for call in wg.add, wg.wait, lambda: api.WaitGroup.open("wg", appear_timeout=600):
                    try:
                        call()
                    except convene.Unavailable as error:
                        print("fork" in str(error))
                sys.exit()
            assert os.wait()[1] == 0
            assert wg.status().count == 1
        wg.wait(0)
    """
    output, errors = launch(code, "convene.remote").process.communicate(timeout=PATIENCE)
    assert (output, "Traceback" in errors) == ("True\n" * 3, False)


def test_handles_work_in_a_spawned_pool(remote: Any, daemon: Daemon) -> None:
    wg = remote.WaitGroup.create(count=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(wg.done).result(PATIENCE)
    wg.wait(0)


def test_ctrl_c_at_any_moment_ends_the_wait_and_leaves_the_line(daemon: Daemon, launch: Launch) -> None:
    gpus = convene.Semaphore.create("gpus")
    code = """
        gpus = api.Semaphore.open("gpus")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for moment in range(1, 400, 2):
            try:
                signal.setitimer(signal.ITIMER_REAL, moment * 1e-5)
                gpus.acquire()
            except KeyboardInterrupt:
                pass
        print(flush=True)
        input()
    """
    with gpus.acquire():
        waiter = launch(code, "convene.remote")
        waiter.read()
        eventually(lambda: not gpus.status().waiters)
        waiter.write()
        waiter.finish()
    assert gpus.try_acquire()


def test_a_lease_ends_at_an_exec_though_a_forked_child_lives(daemon: Daemon, launch: Launch) -> None:
    wg = convene.WaitGroup.create("wg", 1)
    code = """
        task = api.WaitGroup.open("wg", ttl=2).claim("replaced")
        print()
        if ctypes.CDLL(None).fork() == 0:
            ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
            os._exit(0)
        os.execvp("cat", ["cat"])
    """
    launch(code, "convene.remote").read()
    with pytest.raises(convene.TaskFailed, match="replaced"):
        wg.wait(PATIENCE)


def test_a_task_that_is_cancelled_again_and_again_as_it_ends_still_ends(daemon: Daemon, remote: Any) -> None:
    wg = remote.WaitGroup.create("wg", ttl=3600)

    async def job() -> None:
        async with await wg.start_async():
            daemon.kill()
            ending.set()

    async def main() -> None:
        task = asyncio.create_task(job())
        await ending.wait()
        for _ in range(10):
            task.cancel()
            await asyncio.sleep(0)
        assert task.cancelled()

    ending = asyncio.Event()
    asyncio.run(main())
    daemon.start()
    wg.wait(PATIENCE)


def test_leases_and_timeouts_hold_while_a_test_has_frozen_time(daemon: Daemon, launch: Launch) -> None:
    code = f"""
        import freezegun
        with freezegun.freeze_time("2020-01-01"):
            gpus = api.Semaphore.create("gpus", ttl={TTL})
            with gpus.acquire() as permit:
                try:
                    gpus.acquire(timeout={TTL} + 1)
                except convene.TimedOut:
                    permit.check()
                    print("held")
    """
    assert launch(code, "convene.remote").finish() == "held\n"


def test_a_process_that_gave_up_on_a_barrier_begins_its_next_run_clean(daemon: Daemon, remote: Any) -> None:
    remote.Barrier.open_or_create("abandoned", 2).join().fail("the other never came")
    assert remote.Barrier.open_or_create("abandoned", 2).status().failure_count == 0
