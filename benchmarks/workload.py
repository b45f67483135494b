"""The fixed workload, played through each side's own client.

An episode is `hard` triage with a fresh seed: three investigations and a submission, with the text
and the reward read at each step. Resets take time, but are not counted as steps.
"""

import asyncio
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from openenv.core import GenericEnvClient

import envwire

ACTIONS = (
    {"action_type": "read_body"},
    {"action_type": "read_comments"},
    {"action_type": "check_logs"},
    {
        "action_type": "submit",
        "priority": "P1",
        "labels": ["bug", "api"],
        "assigned_team": "backend",
        "milestone": "v2.1",
    },
)
# As long as ACTIONS on average. Episodes of one length keep in step, which these do not.
MIXED = (ACTIONS[1:], ACTIONS, ACTIONS[:1] + ACTIONS)

Script: TypeAlias = Sequence[Mapping[str, Any]]

_fresh_seeds = itertools.count()


@dataclass
class Tally:
    steps: int = 0
    characters: int = 0
    reward: float = 0.0
    rate: float = 0.0
    started: float = field(default_factory=time.perf_counter)

    def add(self, text: str, reward: float) -> None:
        self.steps += 1
        self.characters += len(text)
        self.reward += reward

    def stop(self) -> Self:
        self.rate = self.steps / (time.perf_counter() - self.started)
        return self


def seeds_for(seconds: float) -> Iterator[int]:
    """Yield fresh seeds for this long after the first is taken."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        yield next(_fresh_seeds)


async def envwire_concurrent(
    address: str, seeds: Iterator[int], episodes: int, scripts: Sequence[Script] = (ACTIONS,)
) -> Tally:
    async def play() -> None:
        for seed in seeds:
            episode = await client.reset("triage", task="hard", seed=seed)
            for action in scripts[seed % len(scripts)]:
                result = await episode.step(action)
                tally.add(result.observation.text, result.reward)

    async with envwire.aio.connect(address) as client:
        await client.environments()
        tally = Tally()
        await asyncio.gather(*(play() for _ in range(episodes)))
        return tally.stop()


async def openenv_concurrent(address: str, seeds: Iterator[int], episodes: int) -> Tally:
    async def play(client: GenericEnvClient) -> None:
        for seed in seeds:
            await client.reset(task="hard", seed=seed)
            for action in ACTIONS:
                result = await client.step(action)
                tally.add(result.observation["text"], result.reward)

    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(GenericEnvClient(f"http://{address}"))
            for _ in range(episodes)
        ]
        tally = Tally()
        await asyncio.gather(*map(play, clients))
        return tally.stop()


def envwire_single(address: str, seeds: Iterable[int]) -> Tally:
    with envwire.connect(address) as client:
        client.environments()
        tally = Tally()
        for seed in seeds:
            episode = client.reset("triage", task="hard", seed=seed)
            for action in ACTIONS:
                result = episode.step(action)
                tally.add(result.observation.text, result.reward)
        return tally.stop()


def openenv_single(address: str, seeds: Iterable[int]) -> Tally:
    with GenericEnvClient(f"http://{address}").sync() as client:
        tally = Tally()
        for seed in seeds:
            client.reset(task="hard", seed=seed)
            for action in ACTIONS:
                result = client.step(action)
                tally.add(result.observation["text"], result.reward)
        return tally.stop()
