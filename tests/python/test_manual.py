"""The manual's examples run, and the package describes itself."""

import inspect
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import pytest

import convene
from support import PATIENCE

# Blocks fenced as py are only shown.
EXAMPLES = re.findall(
    r"^```python\n(.*?)^```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.M | re.S
)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_an_example_runs(number: int, tmp_path: Path) -> None:
    (tmp_path / "example.py").write_text(EXAMPLES[number])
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
