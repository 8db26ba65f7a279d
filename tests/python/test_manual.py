"""The manual's examples work with the changes that it suggests, and the package describes itself."""

import inspect
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import convene
from support import PATIENCE, Daemon

# tests/packaging/manual.sh runs the examples as they stand. The opening one hangs, so it has another fence.
MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text()
[OPENING] = re.findall(r"^```py\n(.*?)^```", MANUAL, re.M | re.S)
EXAMPLES = re.findall(r"^```python\n(.*?)^```", MANUAL, re.M | re.S)


def test_the_opening_example_hangs_until_its_import_is_changed(tmp_path: Path) -> None:
    def output(example: str) -> list[str]:
        (tmp_path / "example.py").write_text(example)
        return subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True).splitlines()

    impatient = OPENING.replace("job.get()", "job.get(1 if job._job == 2 else None)")
    assert output(impatient) == ["0", "1", "", "9"]
    lines = output(OPENING.replace("import multiprocessing", "import convene.multiprocessing"))
    assert [line[-17:] for line in lines] == ["0", "1", "signal 9 (Killed)", "9"]


def test_the_pool_example_runs_with_a_remote_group(daemon: Daemon, tmp_path: Path) -> None:
    [example] = (each for each in EXAMPLES if "multiprocessing.Pool(" in each)
    (tmp_path / "example.py").write_text(example.replace("convene.WaitGroup", "convene.remote.WaitGroup"))
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True, timeout=PATIENCE)


def test_everything_public_has_a_docstring(api: Any) -> None:
    for name in api.__all__:
        public = getattr(api, name)
        assert public.__doc__, name
        if inspect.isclass(public) and not issubclass(public, tuple | dict | str | Exception):
            for member in dir(public):
                assert member.startswith("_") or inspect.getdoc(getattr(public, member)), f"{name}.{member}"


def test_the_package_is_typed_and_has_its_version() -> None:
    assert all(files("convene").joinpath(name).is_file() for name in ("py.typed", "_core.pyi"))
    assert convene.__version__ == version("convene")
