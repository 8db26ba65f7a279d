"""Never run. The lint's mypy checks it, and complains of any `type: ignore` that hides no error."""

import concurrent.futures
import multiprocessing.context
import multiprocessing.pool
import multiprocessing.queues
from multiprocessing import synchronize
from typing import assert_type

import convene
import convene.multiprocessing as mp


def standard_classes() -> tuple[synchronize.Lock, synchronize.RLock, synchronize.Condition]:
    assert_type(mp.Event(), synchronize.Event)
    assert_type(mp.Barrier(2), synchronize.Barrier)
    assert_type(mp.BoundedSemaphore(), synchronize.BoundedSemaphore)
    assert_type(mp.Queue[int](), multiprocessing.queues.Queue[int])
    assert_type(mp.Pool(), multiprocessing.pool.Pool)
    assert_type(mp.get_context("spawn"), multiprocessing.context.SpawnContext)
    assert_type(mp.Lock().repair(), bool)
    return mp.Lock(), mp.RLock(), mp.Condition()


def executor() -> concurrent.futures.ProcessPoolExecutor:
    with convene.ProcessPoolExecutor(attempts=2) as pool:
        assert_type(pool.submit(len, "text"), concurrent.futures.Future[int])
        pool.submit(len, 1)  # type: ignore[arg-type]
    return pool


def arguments(group: convene.WaitGroup) -> None:
    def repeat(text: str, times: int) -> str:
        return text * times

    group.spawn(repeat, "text", 2, label="right")
    group.go(repeat, "text", 2, label="right")
    group.spawn(repeat, 2, "text")  # type: ignore[arg-type]
    group.go(repeat, "text")  # type: ignore[arg-type]
