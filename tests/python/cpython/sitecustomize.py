"""Puts our classes under the standard names, in every Python that has this directory on its path."""

import concurrent.futures
import multiprocessing
from types import SimpleNamespace
from typing import Any

import convene
import convene.multiprocessing

for name in multiprocessing.__all__:
    setattr(multiprocessing, name, getattr(convene.multiprocessing, name))
setattr(concurrent.futures, "ProcessPoolExecutor", convene.ProcessPoolExecutor)  # noqa: B010

# Some tests wait for the standard executor's threads.
executor: Any = convene.ProcessPoolExecutor
executor._executor_manager_thread = property(lambda self: self._manager)
executor._call_queue = SimpleNamespace(join_thread=int)
