"""ProcessPoolExecutor."""

import multiprocessing
import operator
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, process
from multiprocessing import util
from multiprocessing.context import BaseContext
from typing import Any, ParamSpec, TypeVar

from convene import _core
from convene._api import Duration
from convene.multiprocessing._manager import Job, Manager
from convene.multiprocessing._worker import Plan

P = ParamSpec("P")
T = TypeVar("T")


def _wrap(error: BaseException, *_: object) -> object:
    return process._ExceptionWithTraceback(error, error.__traceback__)  # type: ignore[arg-type]


def _finish(manager: Manager, at_once: bool) -> None:
    """Wait for the jobs, or end them. Ctrl-C during that wait ends them too."""
    try:
        manager.close(process.BrokenProcessPool("its workers were stopped") if at_once else None)
        manager.await_end()
    except KeyboardInterrupt:
        if not at_once:
            _finish(manager, True)
        raise


def _finish_all() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, Manager) and thread._plan.wrap is _wrap:
            _finish(thread, isinstance(getattr(sys, "last_value", None), KeyboardInterrupt))


threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


class ProcessPoolExecutor(process.ProcessPoolExecutor):
    """The executor of `concurrent.futures`, which survives its workers.

    If one dies, only the job that it ran fails, with TaskFailed, once that has had its `attempts`. A job that
    runs longer than `task_timeout` has its worker killed, and raises TimeoutError.
    """

    __module__ = "convene"

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        *,
        max_tasks_per_child: int | None = None,
        attempts: int = 1,
        task_timeout: Duration | None = None,
    ) -> None:
        if max_workers is not None and max_workers < 1:
            raise ValueError("max_workers must be greater than 0")
        context: Any = mp_context or multiprocessing.get_context("spawn" if max_tasks_per_child else None)
        plan = Plan(initializer, initargs, max_tasks_per_child, _wrap)
        self._manager = manager = Manager(context.Process, max_workers, plan)
        manager.attempts, manager.task_timeout = operator.index(attempts), _core.seconds(task_timeout)
        manager.on_demand = context.get_start_method() != "fork"
        plan.window = 2 * manager.size + 1  # As in the standard executor. The others can still be cancelled.
        if attempts < 1 or manager.task_timeout <= 0:
            raise ValueError("attempts and task_timeout must be greater than 0")
        if max_tasks_per_child is not None and operator.index(max_tasks_per_child) < 1:
            raise ValueError("max_tasks_per_child must be >= 1")
        if max_tasks_per_child and not manager.on_demand:
            raise ValueError("max_tasks_per_child is incompatible with the 'fork' start method")
        self._max_workers, self._mp_context = manager.size, context
        self._shutdown_lock, self._shutdown_thread = threading.Lock(), False
        util.Finalize(self, manager.close, exitpriority=15)

    # Many programs reach for these two.
    _processes: Any = property(lambda self: {each.pid: each for each in list(self._manager.workers)})
    _broken: Any = property(lambda self: self._manager.error)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Have a worker call `fn(*args, **kwargs)`."""
        manager = self._manager
        future: Future[T] = Future()

        def end(succeeded: bool, value: Any) -> None:
            future.set_result(value) if succeeded else future.set_exception(value)

        with self._shutdown_lock:
            if self._shutdown_thread or threading._SHUTTING_DOWN:  # type: ignore[attr-defined]
                raise RuntimeError("cannot schedule new futures after shutdown")
            if manager.error is not None:
                raise process.BrokenProcessPool(str(manager.error))
            if manager.ident is None:
                manager.start()
            manager.submit(Job((fn, args, kwargs), end, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more jobs, and let the workers end after the last."""
        with self._shutdown_lock:
            self._shutdown_thread = True
        if cancel_futures:
            self._manager.cancel_pending()
        _finish(self._manager, False) if wait else self._manager.close()

    def terminate_workers(self) -> None:
        """Cancel the jobs that wait, and end the workers now."""
        self.shutdown(wait=False, cancel_futures=True)
        _finish(self._manager, True)

    kill_workers = terminate_workers

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.terminate_workers() if kind and issubclass(kind, KeyboardInterrupt) else self.shutdown()
