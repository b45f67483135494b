"""Throughput and latency as episodes are added, beside OpenEnv, with a chart of them."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from openenv.core import GenericEnvClient

import envwire
from benchmarks.servers import envwire_server, openenv_server
from benchmarks.workload import ACTIONS, seeds_for

COUNTS = (1, 16, 256, 4096)
ROUNDS = 3
CHART = Path(__file__).parents[1] / "docs/latency.svg"
COLUMNS = ("steps a second", "median step, ms", "99th percentile, ms")

Step = Callable[[dict[str, Any]], Awaitable[Any]]
Player = Callable[[int], Awaitable[Step]]
"""Starts an episode from a seed."""


def main() -> None:
    # OpenEnv has a connection for each episode.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with (
        envwire_server() as ours,
        openenv_server("default") as default,
        openenv_server("tuned") as tuned,
    ):
        sides = {
            "envwire": (envwire_players, ours.address),
            "OpenEnv, tuned": (openenv_players, tuned.address),
            "OpenEnv, default": (openenv_players, default.address),
        }
        for side in sides.values():
            asyncio.run(measure(*side, 256, 6))
        results: dict[str, list[list[float]]] = {name: [] for name in sides}
        print(f"\n{'episodes':<28}" + "".join(f"{column:>22}" for column in COLUMNS))
        for count in COUNTS:
            seconds = 5 if count > 256 else 2
            rounds = [
                [asyncio.run(measure(*side, count, seconds)) for side in sides.values()]
                for _ in range(ROUNDS)
            ]
            for name, figures in zip(sides, zip(*rounds, strict=True), strict=True):
                results[name].append(row := [median(each) for each in zip(*figures, strict=True)])
                print(f"{count:>6}  {name:<20}" + "".join(f"{x:>22,.1f}" for x in row), flush=True)
    draw(results)


async def envwire_players(stack: AsyncExitStack, address: str, count: int) -> list[Player]:
    client = await stack.enter_async_context(envwire.aio.connect(address))
    await client.environments()

    async def start(seed: int) -> Step:
        return (await client.reset("triage", task="hard", seed=seed)).step

    return [start] * count


async def openenv_players(stack: AsyncExitStack, address: str, count: int) -> list[Player]:
    async def player() -> Player:
        client = await stack.enter_async_context(GenericEnvClient(f"http://{address}"))

        async def start(seed: int) -> Step:
            await client.reset(task="hard", seed=seed)
            return client.step

        return start

    return [await player() for _ in range(count)]


async def measure(
    connect: Callable[..., Awaitable[list[Player]]], address: str, count: int, seconds: float
) -> tuple[float, float, float]:
    async def play(start: Player) -> None:
        for seed in seeds:
            step = await start(seed)
            for action in ACTIONS:
                sent = time.perf_counter()
                await step(action)
                waits.append(time.perf_counter() - sent)

    async with AsyncExitStack() as stack:
        players = await connect(stack, address, count)
        seeds, waits, started = seeds_for(seconds), [], time.perf_counter()
        await asyncio.gather(*map(play, players))
        rate = len(waits) / (time.perf_counter() - started)
    return rate, 1000 * median(waits), 1000 * quantiles(waits, n=100)[-1]


def draw(results: dict[str, list[list[float]]]) -> None:
    figure = Figure((10, 3.2), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, len(COLUMNS))):
        for name, rows in results.items():
            axes.plot(COUNTS, [row[column] for row in rows], marker="o", label=name)
        axes.set(title=COLUMNS[column], xlabel="episodes at once", xscale="log")
        axes.set_yscale("log" if column else "linear")
        axes.set_xticks(COUNTS, [f"{count:,}" for count in COUNTS])
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "envwire"}):
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})
