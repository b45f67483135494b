"""The server's own limit: the fixed workload, played by a client that costs far less than it."""

import asyncio
import itertools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks import workload
from benchmarks.report import compare
from benchmarks.servers import envwire_server
from benchmarks.triage import EPISODES, SECONDS, WARM_UP_SECONDS
from benchmarks.workload import Tally

MODULE = Path(__file__).parent.parent / "clients/go"

# Far from the seeds that the Python client takes, and from each other.
_first_seeds = itertools.count(1 << 40, 1 << 32)


def main() -> None:
    if not shutil.which("go"):
        print("\nSkipped the Go client, as go is not installed")
        return
    with tempfile.TemporaryDirectory() as folder, envwire_server() as server:
        subprocess.run(
            ["go", "build", "-o", folder, "./internal/benchmark"], cwd=MODULE, check=True
        )

        def play(*flags: str) -> Tally:
            command = [f"{folder}/benchmark", f"-target={server.address}", *flags]
            output = subprocess.check_output([*command, *map(json.dumps, workload.ACTIONS)])
            return Tally(**json.loads(output))

        def go_rate(seconds: float = SECONDS) -> float:
            first = f"-first-seed={next(_first_seeds)}"
            return play(f"-episodes={EPISODES}", f"-for={seconds}s", first).rate

        def python_rate() -> float:
            seeds = workload.seeds_for(SECONDS)
            return asyncio.run(workload.envwire_concurrent(server.address, seeds, EPISODES)).rate

        tallies = play("-seeds=200"), workload.envwire_single(server.address, range(200))
        if len({(tally.steps, tally.characters, tally.reward) for tally in tallies}) != 1:
            raise RuntimeError(f"the two clients played different episodes: {tallies}")
        go_rate(WARM_UP_SECONDS)
        compare(
            f"{EPISODES} concurrent episodes on one server process",
            "steps/s",
            {"Go client": go_rate, "Python client, asyncio": python_rate},
            "a ratio above 1",
        )
