import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import envwire
from benchmarks.growth import Call, Work
from envwire._training.methods import make_method
from envwire.trl import environment_factory
from envwire.verl import write_dataset
from envwire_envs.triage import Triage
from envwire_service import Server


@contextmanager
def _serving(sessions: int = 1) -> Iterator[str]:
    with Server({"triage": Triage()}, port=0, max_sessions=sessions) as server:
        yield server.address


@contextmanager
def dataset(rows: int, folder: Path) -> Iterator[Call]:
    with _serving() as target:
        path = folder / "train.parquet"
        write_dataset(path, "triage", [0], target=target)  # Loads pyarrow.
        yield lambda: write_dataset(path, "triage", range(rows), target=target)


@contextmanager
def trl_batch(rollouts: int, _: Path) -> Iterator[Call]:
    async def score() -> None:
        await asyncio.gather(*(player.submit(priority="P1") for player in players))
        assert None not in [await player.get_reward() for player in players]

    def play() -> None:
        for seed, player in enumerate(players):
            player.reset(seed=seed)
        asyncio.run(score())

    with _serving(rollouts) as target:
        factory = environment_factory("triage", target=target)
        players = [factory() for _ in range(rollouts)]
        yield play


@contextmanager
def vector(count: int, _: Path) -> Iterator[Call]:
    from envwire.gymnasium import VectorEnv

    def play() -> None:
        with closing(VectorEnv("triage", count, target=target)) as envs:
            envs.reset(seed=0)
            envs.step(envs.action_space.sample())

    with _serving(count) as target:
        yield play


@contextmanager
def long_action(values: int, _: Path) -> Iterator[Call]:
    # A null takes the slower of the two encoders.
    action = {"action_type": "submit", "labels": ["bug"] * values, "priority": None}
    with _serving() as target, envwire.connect(target) as client:
        episode = client.reset("triage")
        yield lambda: episode.step(action)


@contextmanager
def wide_tool(arguments: int, _: Path) -> Iterator[Call]:
    properties = {f"flag-{number}": {"type": "boolean"} for number in range(arguments)}
    tool = envwire.Tool("run", "", {"properties": properties, "required": list(properties)})
    yield lambda: make_method(tool, "run")


WORKS = [
    Work("rows of a verl dataset", 10_000, dataset),
    Work("TRL rollouts in a batch", 200, trl_batch),
    Work("Gymnasium environments in a vector", 200, vector),
    Work("values in an action", 50_000, long_action),
    Work("arguments of a tool offered to TRL", 5_000, wide_tool),
]
