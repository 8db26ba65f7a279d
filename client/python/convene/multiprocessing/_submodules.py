"""Serves the standard submodules under our name, as in `from convene.multiprocessing.pool import Pool`."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

_PACKAGE = "convene.multiprocessing"
_CLASSES = {
    "multiprocessing.queues": ["JoinableQueue", "Queue", "SimpleQueue"],
    "multiprocessing.synchronize": [
        "Barrier",
        "BoundedSemaphore",
        "Condition",
        "Event",
        "Lock",
        "RLock",
        "Semaphore",
    ],
}


def _replacements_in(standard: ModuleType) -> dict[str, object]:
    """Give what we have of our own for the names of a standard submodule."""
    package = import_module(_PACKAGE)
    if standard.__name__ == "multiprocessing.pool":
        return {"Pool": import_module(f"{_PACKAGE}._pool").Pool}
    if standard.__name__ == "multiprocessing.sharedctypes":
        return {name: partial(getattr(standard, name), ctx=package) for name in ("Array", "Value")}
    return {name: getattr(package, name) for name in _CLASSES.get(standard.__name__, ())}


class Finder:
    """Comes last in `sys.meta_path`, so it is asked only for what this package has no file for."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.startswith(f"{_PACKAGE}.") and find_spec(name.removeprefix("convene.")):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave that to Python."""

    def exec_module(self, module: ModuleType) -> None:
        standard = import_module(module.__name__.removeprefix("convene."))
        if replacements := _replacements_in(standard):
            vars(module).update(vars(standard) | vars(module) | replacements)
        else:
            sys.modules[module.__name__] = standard
