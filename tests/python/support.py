"""Processes and handshakes for the tests."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

PATIENCE = 60.0


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)


async def eventually_async(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.005)


def built(name: str) -> str:
    """Give the path of a program in $CONVENE_BIN, by default that of the test preset."""
    return str(Path(os.environ.get("CONVENE_BIN", Path(__file__).parents[2] / "build/test/bin")) / name)


class Program:
    """A child process, with pipes for its input and output."""

    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.pid = self.process.pid

    def read(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        assert line, f"it ended: {self.process.communicate(timeout=PATIENCE)[1]}"
        return line.rstrip("\n")

    def write(self, line: str = "") -> None:
        print(line, file=self.process.stdin, flush=True)

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def finish(self) -> str:
        """Expect an exit with 0 and no complaint, and return the rest of the output."""
        assert self.process.stdin
        assert self.process.stdout
        assert self.process.stderr
        self.process.stdin.close()
        output: str = self.process.stdout.read()
        assert (self.process.stderr.read(), self.process.wait(PATIENCE)) == ("", 0)
        return output

    def close(self) -> None:
        self.kill()
        self.process.__exit__(None, None, None)


def python_command(code: str, module: str = "convene") -> list[str]:
    """Give the command that runs `code` with the package, or its remote part, as `api`."""
    imports = f"import asyncio, ctypes, os, signal, sys, threading, time, convene, {module} as api\n"
    return [sys.executable, "-u", "-c", imports + textwrap.dedent(code)]


Launch: TypeAlias = Callable[..., Program]


class Daemon:
    """convened on a directory."""

    def __init__(self, directory: Path, *arguments: str) -> None:
        self.command = [built("convened"), "--dir", str(directory), *arguments]
        self.start()

    def start(self) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
            notifications.bind("")
            notifications.settimeout(PATIENCE)
            environment = {**os.environ, "NOTIFY_SOCKET": "@" + notifications.getsockname()[1:].decode()}
            self.process = subprocess.Popen(self.command, env=environment)
            while "READY=1" not in (said := notifications.recv(4096).decode()):
                pass
        self.tcp_address = said.partition("X_LISTEN=")[2].partition("\n")[0]

    def freeze(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


async def _coroutine() -> None:
    pass


def _generator() -> Iterator[None]:
    yield


async def _async_generator() -> AsyncIterator[None]:
    yield


# Calling one of these runs none of its body.
LAZY_FUNCTIONS: list[Callable[[], object]] = [_coroutine, _generator, _async_generator, partial(_coroutine)]


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


class Unreadable:
    def __reduce__(self) -> tuple[Any, ...]:
        return int, ("no number",)
