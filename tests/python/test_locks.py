"""Mutex, Shared and Cond."""

import ctypes
import operator
import pickle
import threading
from functools import partial
from typing import Any

import pytest

import convene
from support import LAZY_FUNCTIONS, PATIENCE, Launch, eventually


class Account(ctypes.Structure):
    _fields_ = (("balance", ctypes.c_int64), ("history", ctypes.c_int32 * 4))


def value_of(shared: convene.Shared[Any]) -> Any:
    with shared.lock() as guard:
        return guard.value


def test_processes_and_threads_lose_no_update(launch: Launch) -> None:
    total = convene.Shared.create("total", ctypes.c_int64, 5)
    code = """
        total = api.Shared.open("total", ctypes.c_int64)
        def count():
            for _ in range(2000):
                with total.lock() as guard:
                    guard.value += 1
        sys.setswitchinterval(1e-5)
        for _ in range(3):
            threading.Thread(target=count).start()
    """
    for worker in [launch(code), launch(code)]:
        worker.finish()
    assert value_of(total) == 12_005


def test_an_exception_a_rollback_and_a_death_undo_the_update(launch: Launch) -> None:
    total = convene.Shared.create("total", ctypes.c_int64, 1)

    def fail_halfway() -> None:
        with total.lock() as guard:
            guard.value = 2
            raise LookupError

    with pytest.raises(LookupError):
        fail_halfway()
    with total.lock() as guard:
        guard.value = 3
        guard.rollback()
        assert not guard.owns_lock()
    writer = launch("g = api.Shared.open('total', ctypes.c_int64).lock(); g.value = 4; print(); input()")
    writer.read()
    assert (total.try_lock(), total.try_lock_for(0.01)) == (None, None)
    with pytest.raises(TimeoutError, match=str(writer.pid)):
        total.lock(timeout=0.01)
    writer.kill()
    with pytest.warns(RuntimeWarning, match="rolled back"):
        total.lock().value = 5
    assert value_of(total) == 1


def test_a_value_that_outlives_its_lock_reaches_nothing_shared() -> None:
    account = convene.Shared.create("account", Account, (10, (1, 2)))
    with account.lock() as guard:
        kept = guard.value
        kept.balance += 1
        ctypes.resize(kept, 1 << 20)
    kept.balance = -1
    kept.history[0] = -1
    for use in "guard.value", "setattr(guard, 'value', kept)", "guard.unlock()", "guard.rollback()":
        with pytest.raises(convene.NotOwner):
            eval(use, {"guard": guard, "kept": kept})
    assert (value_of(account).balance, list(value_of(account).history)) == (11, [1, 2, 0, 0])
    with guard:
        assert kept.balance == 11
        with pytest.raises(ValueError, match="already holds"):
            guard.lock()
    del account, guard
    assert convene.list() == []
    kept.balance = 7


@pytest.mark.parametrize(
    ("ctype", "value", "expected"),
    [
        (ctypes.c_double, 1.5, b"\0\0\0\0\0\0\xf8?"),
        (ctypes.c_uint16, ctypes.c_uint16(258), b"\2\1"),
        (ctypes.c_char * 4, b"ab", b"ab\0\0"),
        (ctypes.c_uint8 * 2 * 2, [(1, 2), (3, 4)], b"\1\2\3\4"),
        (Account, Account(1), b"\1" + bytes(23)),
    ],
)
def test_any_type_can_be_assigned_and_pickled(ctype: Any, value: object, expected: bytes) -> None:
    shared = convene.Shared.create("value", ctype)
    with pickle.loads(pickle.dumps(shared)).lock() as guard:
        guard.value = value
        assert repr(guard) == "<convene.Guard of 'value', locked>"
    found = value_of(shared)
    assert bytes(found if isinstance(found, ctype) else ctype(found)) == expected
    assert repr(shared) == f"<convene.Shared 'value' of {ctype.__name__}>"


def test_unusable_types_and_values_are_refused() -> None:
    class Named(ctypes.Structure):
        _fields_ = (("names", ctypes.c_char_p * 2),)

    unusable: list[Any] = [int, None, ctypes.c_int(1), ctypes.py_object, ctypes.POINTER(ctypes.c_int), Named]
    for ctype in [*unusable, ctypes.Array]:
        with pytest.raises(TypeError):
            convene.Shared.create("x", ctype)
    with pytest.raises(convene.LimitReached):
        convene.Shared.create("x", ctypes.c_char * (2**20 + 1))
    account = convene.Shared.create("account", Account)
    with pytest.raises(convene.WrongKind):
        convene.Shared.open("account", ctypes.c_char * ctypes.sizeof(Account))
    with account.lock() as guard, pytest.raises(TypeError):
        guard.value = 3


def test_a_mutex_names_its_dead_holder_until_it_is_repaired(launch: Launch) -> None:
    mutex = convene.Mutex.create("log")
    holder = launch("mutex = api.Mutex.open('log'); mutex.lock(); print(); input()")
    holder.read()
    assert not mutex.try_lock()
    assert not mutex.try_lock_for(0.01)
    with pytest.raises(TimeoutError):
        mutex.lock(timeout=0.01)
    with pytest.raises(convene.NotOwner):
        mutex.unlock()
    holder.kill()
    with pytest.raises(convene.OwnerDied, match=str(holder.pid)), mutex:
        pass
    with pytest.raises(ZeroDivisionError):
        mutex.repair(lambda: 1 / 0)
    for lazy in LAZY_FUNCTIONS:
        with pytest.raises(TypeError, match="only makes"):
            mutex.repair(lazy)
        with pytest.raises(TypeError, match="nothing runs"):
            mutex.repair(partial(operator.call, lazy))
    assert mutex.repair(lambda: None)
    assert not mutex.repair(lambda: pytest.fail("it was sound"))
    with pickle.loads(pickle.dumps(mutex)):
        assert not mutex.try_lock()


def test_a_wait_commits_and_then_sees_the_new_value(launch: Launch) -> None:
    account, changed = convene.Shared.create("account", Account), convene.Cond.create("changed")
    partner = launch("""
        with api.Shared.open("account", ctypes.c_int64 * 3).lock() as guard:
            changed = api.Cond.open("changed")
            changed.wait(guard, lambda: guard.value[0] == 1)
            guard.value[0] = 2
            changed.broadcast()
    """)
    with account.lock() as guard:
        kept = guard.value
        kept.balance = 1
        changed.signal()
        changed.wait(guard, lambda: kept.balance == 2, PATIENCE)
    partner.finish()


def test_a_wait_ends_with_the_lock_held() -> None:
    cond, mutex, foreign = convene.Cond.create(), convene.Mutex.create(), threading.Lock()
    answers = iter([False])
    with mutex:
        assert not cond.wait_for(mutex, 0.01)
        with pytest.raises(TimeoutError):
            cond.wait(mutex, lambda: False, 0.01)
        with pytest.raises(StopIteration):
            cond.wait(mutex, lambda: next(answers), 0.01)
    with foreign:
        assert not cond.wait_for(foreign, 0.01)
    with pytest.raises(convene.NotOwner):
        cond.wait(mutex)
    for call in "wait(3)", "wait(mutex, 3)", "wait(mutex, bool, peers=3)", "wait(mutex, timeout='soon')":
        with pytest.raises(TypeError):
            eval(call, {"wait": cond.wait, "mutex": mutex})
    assert cond.waiters() == 0


def test_a_consumer_learns_that_its_producer_died(launch: Launch) -> None:
    items, changed = convene.Shared.create("items", ctypes.c_int), convene.Cond.create("changed")
    producers = convene.WaitGroup.create("producers", ["producer"])
    launch("""
        task = api.WaitGroup.open("producers").claim("producer")
        while not api.status("changed").waiters:
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    with items.lock() as guard:
        with pytest.raises(convene.TaskFailed, match="producer"):
            changed.wait(guard, lambda: guard.value > 0, PATIENCE, peers=producers)
        assert guard.owns_lock()


def test_a_with_block_may_end_on_another_thread() -> None:
    mutex = convene.Mutex.create()
    locker = threading.Thread(target=mutex.__enter__)
    locker.start()
    locker.join()
    mutex.__exit__(KeyError, KeyError(), None)
    with mutex:
        pass


@pytest.mark.parametrize("wait", ["cond.wait(mutex)", "asyncio.run(cond.wait_async(mutex))"])
def test_a_mutex_that_cannot_be_retaken_is_not_unlocked(launch: Launch, wait: str) -> None:
    mutex, cond = convene.Mutex.create("mutex"), convene.Cond.create("cond")
    waiter = launch(f"""
        mutex, cond = api.Mutex.open("mutex"), api.Cond.open("cond")
        try:
            with mutex:
                {wait}
        except api.OwnerDied:
            print("told")
    """)
    eventually(cond.waiters)
    holder = launch("mutex = api.Mutex.open('mutex'); mutex.lock(); print(); input()")
    holder.read()
    holder.kill()
    cond.signal()
    assert waiter.finish() == "told\n"
    assert mutex.repair(lambda: None)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, KeyError, GeneratorExit])
def test_a_block_that_is_cut_short_leaves_its_mutex_to_be_repaired(error: type[BaseException]) -> None:
    mutex = convene.Mutex.create()
    with pytest.raises(error), mutex:
        raise error
    assert mutex.repair(lambda: None) == (error in (KeyboardInterrupt, SystemExit))


def test_a_type_may_be_given_by_keyword_and_a_huge_one_is_never_made() -> None:
    assert value_of(convene.Shared.create(ctype=ctypes.c_int, initial=3)) == 3
    with pytest.raises(TypeError, match="ctypes type"):
        convene.Shared.create("x")
    with pytest.raises(convene.LimitReached, match=str(2**50)):
        convene.Shared.create(ctype=ctypes.c_char * 2**50)
