"""One unmodified OpenEnv class, hosted on envwire and on OpenEnv's own server.

On both, each session has a thread of its own for the class's plain methods. OpenEnv keeps an
instance for each connection, and envwire makes one for each episode. The last side gives up
the threads, and so is no like-for-like comparison: it shows what they cost.
"""

import asyncio
from collections.abc import Iterator
from functools import partial

import envwire
from benchmarks import workload
from benchmarks.report import compare
from benchmarks.servers import envwire_server, openenv_server
from benchmarks.triage import EPISODES, concurrent_rate
from benchmarks.workload import Tally

HOSTED = "hosted=benchmarks.openenv_triage:TriageEnvironment"
WARM_UP_SECONDS = 4


def main() -> None:
    with (
        envwire_server("--env", HOSTED) as ours,
        envwire_server("--env", f"{HOSTED},blocking=false") as inline,
        openenv_server("default") as default,
        openenv_server("uncompressed") as uncompressed,
    ):
        sides = {
            "envwire": (hosted_concurrent, ours.address),
            "OpenEnv, default": (workload.openenv_concurrent, default.address),
            "OpenEnv, no compression": (workload.openenv_concurrent, uncompressed.address),
            "envwire, blocking=false": (hosted_concurrent, inline.address),
        }
        tallies = [asyncio.run(play(at, iter(range(200)), 1)) for play, at in sides.values()]
        if len({(tally.steps, tally.characters, tally.reward) for tally in tallies}) != 1:
            raise RuntimeError(f"the servers played different episodes: {tallies}")
        for side in sides.values():
            concurrent_rate(*side, WARM_UP_SECONDS)
        compare(
            f"An OpenEnv class, {EPISODES} concurrent episodes",
            "steps/s",
            {name: partial(concurrent_rate, *side) for name, side in sides.items()},
            "a ratio of 4",
        )


async def hosted_concurrent(address: str, seeds: Iterator[int], episodes: int) -> Tally:
    async def play() -> None:
        for seed in seeds:
            episode = await client.reset("hosted", seed=seed, options={"task": "hard"})
            for action in workload.ACTIONS:
                result = await episode.step(action)
                tally.add(result.observation.data["text"], result.reward)

    async with envwire.aio.connect(address) as client:
        await client.environments()
        tally = Tally()
        await asyncio.gather(*(play() for _ in range(episodes)))
        return tally.stop()
