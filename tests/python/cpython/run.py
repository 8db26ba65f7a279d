"""Runs the installed Python's own tests of multiprocessing and concurrent.futures on our classes.

Usage: PYTHONPATH=tests/python/cpython python tests/python/cpython/run.py START_METHOD multiprocessing|futures

It leaves out the tests that the manual lists as exceptions, and no others of these classes.
"""

import importlib
import multiprocessing
import re
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MANUAL = Path(__file__).parents[3] / "docs/multiprocessing.md"
CLASSES = "Queue|Lock|Semaphore|Condition|Event|Barrier|Value|Array|SharedCTypes|Pool(Worker.*)?"


def cases_of(suite: Any) -> Iterator[unittest.TestCase]:
    for each in suite:
        yield from cases_of(each) if isinstance(each, unittest.TestSuite) else [each]


def load(module: str) -> Iterator[unittest.TestCase]:
    return cases_of(unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(module)))


def multiprocessing_cases(method: str) -> list[unittest.TestCase]:
    def has_no_sleepers(case: unittest.TestCase, condition: Any) -> None:
        assert condition._cond.waiters() == 0

    # The original reads the semaphores inside the standard Condition.
    importlib.import_module("test._test_multiprocessing")._TestCondition.check_invariant = has_no_sleepers
    wanted = re.compile(f"WithProcessesTest({CLASSES})|TestSimpleQueue")
    return [
        case for case in load(f"test.test_multiprocessing_{method}") if wanted.fullmatch(type(case).__name__)
    ]


def futures_cases(method: str) -> list[unittest.TestCase]:
    wanted = re.compile(f"ProcessPool{method.capitalize()}[A-Z].*")
    return [case for case in load("test.test_concurrent_futures") if wanted.fullmatch(type(case).__name__)]


def main(method: str, part: str) -> None:
    assert multiprocessing.Lock.__module__.startswith("convene"), "sitecustomize has not run"
    # Or the programs that the tests start would ignore $PYTHONPATH.
    helper: Any = importlib.import_module("test.support.script_helper")
    helper.interpreter_requires_environment = lambda: True

    exceptions = re.findall(r"`(test_\w+)`", MANUAL.read_text())
    cases = {"multiprocessing": multiprocessing_cases, "futures": futures_cases}[part](method)
    suite = unittest.TestSuite(case for case in cases if case.id().rpartition(".")[2] not in exceptions)
    result = unittest.TextTestRunner(verbosity=2).run(suite)
    sys.exit(not result.wasSuccessful() or result.testsRun < 25)


if __name__ == "__main__":
    main(*sys.argv[1:])
