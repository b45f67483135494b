import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import envwire
from benchmarks.growth import Call, Work
from envwire_envs import Task
from envwire_envs.triage import Triage
from envwire_service import Server
from tests.counter import ADD, Counter


@contextmanager
def open_sessions(count: int, _: Path) -> Iterator[Call]:
    async def play() -> None:
        async with envwire.aio.connect(server.address) as client:
            episodes = await asyncio.gather(*(client.reset("triage") for _ in range(count)))
            await asyncio.gather(*(each.step({"action_type": "read_body"}) for each in episodes))

    with Server({"triage": Triage()}, port=0, max_sessions=count) as server:
        yield lambda: asyncio.run(play())


@contextmanager
def fork(copies: int, _: Path) -> Iterator[Call]:
    with _client() as client:
        episode = client.reset("counter")
        episode.step(ADD)
        yield lambda: episode.fork(copies)


@contextmanager
def play_and_replay(steps: int, _: Path) -> Iterator[Call]:
    def play() -> None:
        episode = client.reset("counter")
        while not episode.step(ADD).done:
            pass
        client.replay(episode)

    with _client(steps=steps) as client:
        yield play


@contextmanager
def submit_labels(count: int, _: Path) -> Iterator[Call]:
    action = json.dumps({"labels": [f"label {number}" for number in range(count)]})
    with _client() as client:
        episode = client.reset("triage", task="hard")
        yield lambda: episode.step(action).observation.data["expected"]


@contextmanager
def list_tasks(count: int, _: Path) -> Iterator[Call]:
    with _client(tasks=count) as client:
        client.environments()
        yield lambda: client.tasks("counter")[count - 1]


@contextmanager
def _client(tasks: int = 1, steps: int = 2) -> Iterator[envwire.Client]:
    counter = Counter()
    counter.tasks = [Task(id=str(number), max_steps=steps) for number in range(tasks)]
    with (
        Server({"counter": counter, "triage": Triage()}, port=0) as server,
        envwire.connect(server.address) as client,
    ):
        yield client


WORKS = [
    Work("sessions opened and stepped at once", 2_000, open_sessions),
    Work("copies in a fork", 100, fork),
    Work("steps played and replayed", 200, play_and_replay),
    Work("labels in an answer", 20_000, submit_labels),
    Work("tasks listed", 5_000, list_tasks),
]
