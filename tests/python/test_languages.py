"""C++, C, Python, Go and the shell meet on the same objects, and each is killed in turn.

A peer claims its task, joins the barrier, takes a permit, adds 1 to the total and passes one phase. Then it
prints "ready" and reads a line. After "hold" it adds 1000 under the lock, prints "holding" and waits to be
killed. After anything else it waits for the next phase, prints who broke the barrier, adds 1 and succeeds.

The shell has no barrier and no Shared. It holds a task and a permit, and the test is its member.
"""

import ctypes
import subprocess

import pytest

import convene
from support import PATIENCE, Launch, built, python_command

PYTHON_PEER = """
    label, total = sys.argv[1], api.Shared.open("total", ctypes.c_int64)
    def count():
        with total.lock() as guard:
            guard.value += 1
    with api.WaitGroup.open("tasks").claim(label), api.Semaphore.open("slots").acquire(label):
        me = api.Barrier.open("step").join(label)
        count()
        me.arrive_and_wait()
        if input("ready\\n") == "hold":
            with total.lock() as guard:
                guard.value += 1000
                input("holding\\n")
        try:
            me.arrive_and_wait()
        except api.TaskFailed as error:
            print(error.failures[0].label)
        count()
"""

SHELL_PEER = """
    exec "$0" run tasks --label "$1" -- "$0" lock slots --label "$1" -- sh -c '
        echo ready
        read -r order
        if [ "$order" = hold ]; then echo holding; read -r order; fi'
"""

PEERS = {
    "c++": [built("peer-cpp")],
    "c": [built("peer-c")],
    "python": python_command(PYTHON_PEER),
    "go": [built("peer-go")],
    "shell": ["sh", "-c", SHELL_PEER, built("convene")],
}


@pytest.mark.parametrize("victim", PEERS)
def test_the_others_learn_who_died(victim: str, launch: Launch) -> None:
    tasks, step = (
        convene.WaitGroup.create("tasks", members=PEERS),
        convene.Barrier.create("step", members=PEERS),
    )
    slots, total = (
        convene.Semaphore.create("slots", len(PEERS)),
        convene.Shared.create("total", ctypes.c_int64),
    )
    peers = {label: launch([*command, label]) for label, command in PEERS.items()}
    shell_member = step.join("shell")
    shell_member.arrive_and_wait(PATIENCE)
    assert [peer.read() for peer in peers.values()] == ["ready"] * len(PEERS)
    assert sorted(holder.label for holder in slots.status().holders) == sorted(PEERS)
    assert slots.try_acquire() is None

    doomed = peers.pop(victim)
    doomed.write("hold")
    assert doomed.read() == "holding"
    doomed.kill()
    with pytest.raises(convene.TaskFailed) as caught:
        tasks.wait(PATIENCE, fail_fast=True)
    assert [(failure.label, failure.lost) for failure in caught.value.failures] == [(victim, True)]
    slots.acquire(timeout=PATIENCE).release()
    if victim == "shell":
        shell_member.fail("it was killed")

    for label, peer in peers.items():
        peer.write("go on")
        assert peer.finish() == ("" if label == "shell" else victim + "\n")
    with total.lock() as guard:
        assert guard.value == 4 + len(peers.keys() - {"shell"})
    report = subprocess.run(
        [built("convene"), "wait", "tasks"], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (report.returncode, f'"{victim}"' in report.stderr) == (1, True)
    assert (tasks.status().count, tasks.status().failure_count) == (0, 1)
