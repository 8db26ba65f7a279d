"""Each test has a directory of its own, and no process outlives it."""

import importlib
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("support")

from support import Daemon, Launch, Program, python_command  # noqa: E402


@pytest.fixture(autouse=True)
def directory(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="convene-test.", dir="/dev/shm") as path:
        monkeypatch.setenv("CONVENE_DIR", path)
        monkeypatch.delenv("CONVENE_SERVER", raising=False)
        monkeypatch.delenv("NOTIFY_SOCKET", raising=False)
        yield Path(path)


@pytest.fixture
def launch(directory: Path) -> Iterator[Launch]:
    """Start Python code, or a command."""
    with ExitStack() as programs:

        def start(code: str | list[str], module: str = "convene") -> Program:
            command = python_command(code, module) if isinstance(code, str) else code
            return programs.enter_context(closing(Program(command)))

        yield start


@pytest.fixture
def daemon(directory: Path) -> Iterator[Daemon]:
    served = Daemon(directory)
    yield served
    served.kill()


@pytest.fixture(params=["local", "remote"])
def api(request: pytest.FixtureRequest) -> Any:
    """Give the package, and then its remote part with a daemon."""
    if request.param == "local":
        return importlib.import_module("convene")
    request.getfixturevalue("daemon")
    return importlib.import_module("convene.remote")
