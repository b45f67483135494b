import os
import signal
from pathlib import Path

import pytest

from envwire import Reason
from tests.command import run
from tests.counter import ADD, FINISH
from tests.expect import eventually

pytestmark = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux's /proc")


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def workers(launch, await_replicas):
    def start(*flags):
        process = launch("--workers", 2, "--env", "counter=tests.counter:Counter", *flags)
        await_replicas(process.address, 2)
        return process

    return start


def test_a_worker_that_dies_is_replaced_and_takes_only_its_sessions(
    workers, connect, await_replicas
):
    process = workers()
    client = connect(process)
    episodes = client.reset_many("counter", 40)
    first, second = children(process.pid)
    os.kill(first, signal.SIGKILL)
    results = client.step_many(episodes, [ADD] * 40, return_exceptions=True)
    assert {getattr(result, "reason", "ok") for result in results} == {"ok", Reason.SESSION_LOST}

    await_replicas(process.address, 2)
    assert second in children(process.pid)
    assert len(children(process.pid)) == 2

    family = descendants(process.pid)
    process.kill()
    eventually(lambda: not any(map(is_running, family)), 60)


def test_sigterm_lets_every_workers_episodes_end_and_leaves_nothing(
    workers, connect, await_replicas
):
    process = workers("--drain-timeout", 60)
    client = connect(process)
    episodes = client.reset_many("counter", 40)
    family = descendants(process.pid)
    process.terminate()
    await_replicas(process.address, 0)
    assert {result.reward for result in client.step_many(episodes, [FINISH] * 40)} == {0.5}
    assert process.wait(60) == 0
    eventually(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (("--db", "memory://"), "cannot share"),
        (("--triage-bugs", "absent.jsonl"), "absent.jsonl"),
        (("--peers", "127.0.0.1:1"), "not both"),
    ],
)
def test_a_bad_setting_is_reported_once(flags, problem):
    result = run("serve", "--port", 0, "--workers", 2, *flags)
    assert result.returncode != 0
    assert result.stderr.count(problem) == 1
