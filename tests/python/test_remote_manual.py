"""The examples of the pages on other hosts, operations and etcd. Each runs twice under the same names."""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias
from urllib.request import urlopen

import pytest

import convene
import convene.remote
from support import PATIENCE, Daemon, Launch, Program, built

Shell: TypeAlias = Callable[[str], Program]

TWICE = range(2)


def examples(page: str, heading: str) -> list[str]:
    """Give the fenced blocks under a heading, with this host's loopback address in place of the head's."""
    text = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
    section = re.split(r"^##+ ", text.partition(f"## {heading}\n")[2], flags=re.M)[0]
    section = section.replace("head.example:7070", "$HEAD")
    section = re.sub(r'(?<=[ "])[0-9.]*:707[01]\b', "127.0.0.1:0", section)
    return re.findall(r"^```\w+\n(.*?)^```", section, re.M | re.S)


def write_script(name: str, body: str) -> None:
    Path(name).write_text(f"#!/bin/sh\n{body}\n")
    Path(name).chmod(0o700)


def await_line(program: Program, pattern: str) -> str:
    """Read until a line matches, and give the pattern's group."""
    while not (found := re.search(pattern, program.read())):
        pass
    return found[1]


def failure_of(program: Program) -> tuple[int, str]:
    complaint = program.process.communicate(timeout=PATIENCE)[1]
    return program.process.returncode, complaint


@pytest.fixture
def shell(launch: Launch, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Shell:
    """Start shell code in an empty directory, which also comes first on its path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(built('convene')).parent}:{os.environ['PATH']}")
    return lambda code: launch(["bash", "-ec", code])


@pytest.fixture
def certificates(shell: Shell) -> None:
    [script] = examples("operations", "Certificates")
    script += 'issue red "${signed[@]}"; issue blue "${signed[@]}"'
    subprocess.run(["bash", "-ec", script], check=True, timeout=PATIENCE)


@pytest.fixture
def node(shell: Shell, daemon: Daemon, directory: Path) -> Shell:
    """Start shell code whose commands go through the daemon."""
    return lambda code: shell(f"export CONVENE_SERVER={directory} JOB=7\n{code}")


@pytest.mark.usefixtures("certificates")
def test_the_first_job(shell: Shell, monkeypatch: pytest.MonkeyPatch) -> None:
    serve, lead, work, report = examples("remote", "A first job across two hosts")
    monkeypatch.setenv("HEAD", await_line(shell(f"exec 2>&1 {serve}"), r"also on (\S+)"))
    write_script("make", 'echo "made $1"; test "$1" = tests || read -r line')

    def start_the_head() -> Program:
        head = shell(lead)
        assert (head.read(), head.read()) == ("build", "made tests")
        return head

    for _ in TWICE:
        for worker, last_line in ((f"echo | ({work})", "made docs\n"), ("manual-worker", "page 3\n")):
            head = start_the_head()
            assert shell(worker).finish().endswith(last_line)
            head.finish()

    head = start_the_head()
    doomed = shell(work.replace("convene run", "exec convene --ttl 4 run"))
    assert doomed.read() == "made docs"
    doomed.kill()
    code, complaint = failure_of(head)
    assert code == 1
    assert re.sub(r"127\.0\.0\.1:\d+", "10.0.0.7:41822", complaint).startswith(report)


def test_no_node_works_until_all_are_ready(node: Shell) -> None:
    [recipe] = examples("remote", "Start together across hosts")
    write_script("prepare", "echo ready >>log")
    write_script("work", "echo work >>log")
    for _ in TWICE:
        for each in [node(f"NODE={name}\n{recipe}") for name in "cab"]:
            each.finish()
    assert Path("log").read_text().split() == 2 * (3 * ["ready"] + 3 * ["work"])


def test_nodes_work_in_lock_step(node: Shell) -> None:
    [recipe] = examples("remote", "Work in lock step")
    write_script("work", 'echo "$1" >>log')
    for _ in TWICE:
        for each in [node(f"NODE={name}\n{recipe}") for name in "abc"]:
            each.finish()
    assert "".join(Path("log").read_text().split()) == 2 * "111222333"


def test_the_rendezvous(node: Shell) -> None:
    [recipe] = examples("remote", "A rendezvous")
    write_script("train", 'echo "$2"')
    for _ in TWICE:
        ranks = [node(f"RANK={rank}\n{recipe}") for rank in (2, 1, 0)]
        assert {rank.finish() for rank in ranks} == {f"{socket.gethostname()}:29500\n"}


def test_the_election_fences_a_leader_that_was_frozen(daemon: Daemon, launch: Launch) -> None:
    [recipe] = examples("remote", "Leader election with fencing")
    plan = "def plan(step):\n print(step); input(); return step + 1\n"
    code = "remote, head = api, {'ttl': 4}\n" + plan + recipe
    old = launch(code, "convene.remote")
    assert old.read() == "0"
    new = launch(code, "convene.remote")
    old.signal(signal.SIGSTOP)
    assert new.read() == "0"
    new.write()
    assert new.read() == "1"
    old.signal(signal.SIGCONT)
    printed, complaint = old.process.communicate("\n", PATIENCE)
    assert (printed, old.process.returncode) == ("", 1)
    assert "there is a newer leader" in complaint
    new.write()
    assert new.read() == "2"


def test_workers_follow_the_setting(daemon: Daemon, launch: Launch) -> None:
    [recipe] = examples("remote", "A setting that workers wait on")
    code = "remote, head = api, {}\n" + recipe
    for old, new in ((10, 100), (100, 5)):
        worker = launch(code + "follow(print)", "convene.remote")
        assert worker.read() == str(old)
        launch(code + f"set_rate({new})", "convene.remote").finish()
        assert worker.read() == str(new)


def convene_as(team: str, address: str) -> str:
    return f"convene --server {address} --tls-cert {team}.pem --tls-key {team}.key --tls-ca ca.pem"


def start_with_the_settings(shell: Shell, more: str = "") -> str:
    """Start a daemon with the manual's settings file, and give the line that has its addresses."""
    [settings] = examples("operations", "Settings")
    Path("settings").write_text(settings.replace("/etc/convene/", "") + more)
    return await_line(shell("exec convened --config settings 2>&1"), "(serving .*)")


@pytest.mark.usefixtures("certificates")
def test_two_teams_share_a_daemon(shell: Shell) -> None:
    [rules] = examples("operations", "Access rules")
    [address] = re.findall(r"also on (\S+)", start_with_the_settings(shell, rules))

    def run_as(team: str, command: str) -> Program:
        return shell(f"{convene_as(team, address)} {command}")

    for _ in TWICE:
        for team in ("red", "blue"):
            run_as(team, f"create {team}.build --fresh").finish()
        run_as("red", "set common.rate 10").finish()
        assert run_as("blue", "get common.rate").finish() == "10\n"
        assert re.findall(r"^[a-z.]+", run_as("blue", "ls").finish(), re.M) == ["blue.build", "common.rate"]
        for command in ("set common.rate 1", "rm red.build", "create"):
            code, complaint = failure_of(run_as("blue", command))
            assert (code, '"blue" may not' in complaint) == (4, True)
    tls = convene.remote.Tls("red.pem", "red.key", "ca.pem")
    convene.remote.WaitGroup.create("red.team", members=["one"], address=address, tls=tls)
    convene.remove("red.team")
    assert len(convene.list()) == 3


@pytest.mark.usefixtures("certificates")
def test_the_alerts_use_metrics_that_the_daemon_has(shell: Shell) -> None:
    [alerts] = examples("operations", "Metrics and probes")
    [address] = re.findall(r"metrics on (\S+)", start_with_the_settings(shell))
    with urlopen(f"http://{address}/metrics", timeout=PATIENCE) as page:
        served = set(re.findall(r"^convene_\w+", page.read().decode(), re.M))
    used = set(re.findall(r"convene_\w+", alerts))
    assert used
    assert used <= served


@pytest.mark.usefixtures("certificates")
def test_an_object_outlives_its_daemon_on_etcd(shell: Shell) -> None:
    etcd = shell(
        "exec etcd 2>&1 --cert-file head.pem --key-file head.key --client-cert-auth --trusted-ca-file ca.pem"
        " --listen-client-urls https://127.0.0.1:0 --advertise-client-urls https://127.0.0.1:0"
        " --listen-peer-urls unix://peer:0 --initial-advertise-peer-urls unix://peer:0"
        " --initial-cluster default=unix://peer:0 --enable-grpc-gateway=false"
    )
    member = await_line(etcd, r"serving client .*(127\.0\.0\.1:\d+)")
    [serve] = examples("etcd", "Starting it")
    serve = re.sub(r"etcd\d:2379", member, serve)
    serve = serve.replace("etcd-ca.pem", "ca.pem").replace("etcd-client", "worker")
    for count in (1, 2):
        daemon = shell(f"exec 2>&1 {serve}")
        client = convene_as("red", await_line(daemon, r"also on (\S+)"))
        shell(f"{client} create build --exist-ok; {client} add build").finish()
        assert f"count {count}" in shell(f"{client} status build").finish()
        daemon.kill()
    assert convene.list() == []
