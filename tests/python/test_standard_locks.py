"""The locks and queues of convene.multiprocessing."""

import concurrent.futures
import queue
import signal
import threading
from contextlib import ExitStack
from typing import Any

import pytest

import convene
import convene.multiprocessing as mp
from support import PATIENCE, Launch, Unreadable, die, eventually

FORK = mp.get_context("fork")


def test_a_wait_that_finds_the_holder_dead_ends_without_the_lock() -> None:
    condition: Any = FORK.Condition()

    def notify_and_die() -> None:
        with condition:
            condition.notify()
            die()

    def wait() -> None:
        with condition, condition:
            child.start()
            condition.wait()

    child = FORK.Process(target=notify_and_die)
    with pytest.raises(convene.OwnerDied, match=r"pid \d+"):
        wait()
    child.join()
    assert condition.repair()
    assert not condition.repair()
    with condition:
        assert not condition.wait(0)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_any_exception_releases_a_lock(error: type[BaseException]) -> None:
    lock = mp.Lock()
    with pytest.raises(error), lock:
        raise error
    assert lock.acquire(False)


def test_a_semaphore_may_be_of_any_size() -> None:
    assert mp.BoundedSemaphore(2**31 - 1).get_value() == 2**31 - 1
    semaphore = mp.BoundedSemaphore(5000)
    assert sum(semaphore.acquire(False) for _ in range(5001)) == 5000
    for _ in range(5000):
        semaphore.release()
    with pytest.raises(ValueError, match="too many"):
        semaphore.release()


def test_a_barrier_outlasts_a_normal_exit_and_its_action_may_look_at_it() -> None:
    barrier: Any = FORK.Barrier(2, lambda: barrier.n_waiting + barrier.broken, PATIENCE)
    for _ in range(2):
        (child := FORK.Process(target=barrier.wait)).start()
        barrier.wait()
        child.join()
        assert (child.exitcode, barrier.broken) == (0, False)


def test_a_queue_grows_and_put_raises_what_it_cannot_deliver() -> None:
    items: mp.Queue[object] = mp.Queue()
    for _ in range(40):
        items.put_nowait(bytes(1 << 20))
    with pytest.raises(TypeError, match="pickle"):
        items.put(threading.Lock())
    assert [items.get_nowait() for _ in range(40)] == [bytes(1 << 20)] * 40
    with pytest.raises(queue.Empty):
        items.get_nowait()


def test_a_connection_passes_through_a_queue() -> None:
    items, (reader, writer) = FORK.SimpleQueue(), FORK.Pipe(False)

    def send() -> None:
        items.put(writer)
        signal.pause()  # The receiver fetches the descriptor from this process.

    (child := FORK.Process(target=send, daemon=True)).start()
    with items.get() as copy, reader, writer:
        copy.send("hello")
        assert reader.recv() == "hello"
    child.kill()
    child.join()


class Interrupting:
    """Unpickling it raises KeyboardInterrupt as often as `left` says."""

    left = 0

    def __init__(self, size: int) -> None:
        self.data = bytes(size)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Interrupting.left -= 1
        if Interrupting.left >= 0:
            raise KeyboardInterrupt
        vars(self).update(state)


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("kind", ["Queue", "JoinableQueue"])
def test_ctrl_c_while_get_unpickles_leaves_the_item_at_the_front(kind: str, size: int) -> None:
    items = getattr(mp, kind)(2)
    items.put(Interrupting(size))
    items.put("second")
    Interrupting.left = 3
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            items.get_nowait()
    assert (len(items.get_nowait().data), items.get_nowait()) == (size, "second")


class Deadly:
    def __reduce__(self) -> tuple[Any, ...]:
        return die, ()


def test_an_item_that_cannot_be_read_does_not_block_those_behind_it() -> None:
    items = FORK.Queue()
    for item in Unreadable(), Deadly(), "last":
        items.put(item)
    with pytest.raises(ValueError, match="no number"):
        items.get()
    for _ in range(2):
        (reader := FORK.Process(target=items.get)).start()
        reader.join()
        assert reader.exitcode == -signal.SIGKILL
    assert items.get(timeout=PATIENCE) == "last"


def test_a_producer_goes_on_if_its_consumer_dies_before_it_has_signalled() -> None:
    items: Any = FORK.Queue(1)
    items.put("first")

    def consume() -> None:
        eventually(items._room.waiters)
        items._items.take().done()
        die()

    (consumer := FORK.Process(target=consume)).start()
    items.put("second", timeout=PATIENCE)
    consumer.join()
    assert items.get_nowait() == "second"


def test_a_signal_handler_may_set_an_event_that_its_thread_is_using(launch: Launch) -> None:
    launch("""
        import convene.multiprocessing as mp
        stop = mp.Event()
        signal.signal(signal.SIGALRM, lambda *_: stop.set())
        for trial in range(300):
            stop.clear()
            signal.setitimer(signal.ITIMER_REAL, 1e-6 * (20 + trial))
            while not (stop.is_set() if trial % 2 else stop.wait(1e-5)):
                pass
    """).finish()


def test_an_exit_stack_takes_every_lock() -> None:
    locks: list[Any] = [mp.Lock(), mp.RLock(), mp.Condition(), mp.Semaphore(), mp.BoundedSemaphore()]
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        for lock in locks:
            with ExitStack() as stack:
                stack.enter_context(lock)
                assert not thread.submit(lock.acquire, False).result()
            with ExitStack() as stack:
                assert lock.acquire(False)
                stack.push(lock)
            assert thread.submit(lock.acquire, False).result()


def test_a_child_that_is_forked_inside_a_block_gives_no_unit_back() -> None:
    semaphore = mp.Semaphore(1)
    with semaphore:
        (child := FORK.Process(target=semaphore.__exit__, args=(None, None, None))).start()
        child.join()
        assert (child.exitcode, semaphore.get_value()) == (0, 0)
    assert semaphore.get_value() == 1
