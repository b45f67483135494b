"""The recorder on SQLite: what recording costs, and whether anything grows with the database."""

import asyncio
import itertools
import random
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from hashlib import blake2b
from pathlib import Path

import envwire
from benchmarks import workload
from benchmarks.commands import cost_of
from benchmarks.report import ROUNDS, compare
from benchmarks.servers import envwire_server
from envwire.v1 import recorder_pb2, records_pb2
from envwire_service.recorder import claims, consumers, episodes, experiences, schema
from envwire_service.recorder.database import Database

SECONDS = 1.5
WARM_UP_SECONDS = 5
EPISODES = 256
FEW, MANY = 100_000, 1_000_000
BATCH = 32
CALLS = 20
# The larger database begins with this many episodes of a task named after the number.
EXPORTS = (20_000, 200_000)


def main() -> None:
    throughput("of one length", [workload.ACTIONS])
    throughput("of mixed lengths", workload.MIXED)
    with tempfile.TemporaryDirectory() as folder:
        few, many = (fill(Path(folder, f"{rows}.db"), rows) for rows in (FEW, MANY))
        with envwire_server("--db", few) as small, envwire_server("--db", many) as large:
            flatness({MANY: large.address, FEW: small.address})
            export_memory(large.address, Path(folder))
        compare(
            "From launch to the first recorded observation",
            "ms",
            {f"{MANY:,} rows": partial(start_up, "--db", many), "a new database": start_up},
            "at most 1,500",
            lower=True,
        )


def throughput(kind: str, scripts: Sequence[workload.Script]) -> None:
    def play(address: str, seconds: float = SECONDS) -> float:
        seeds, taken = itertools.tee(workload.seeds_for(seconds))
        tally = asyncio.run(workload.envwire_concurrent(address, seeds, EPISODES, scripts))
        played[address] += len(list(taken))
        return tally.rate

    with envwire_server("--record") as recorded, envwire_server() as plain:
        played = {recorded.address: 0, plain.address: 0}
        for address in played:
            play(address, WARM_UP_SECONDS)
        compare(
            f"{EPISODES} concurrent triage episodes {kind}",
            "steps/s",
            {"recorded": partial(play, recorded.address), "not": partial(play, plain.address)},
            "a ratio of 0.5",
        )
        with envwire.connect(recorded.address) as client:
            if client.recorder.count() != played[recorded.address]:
                raise RuntimeError("some episodes were not recorded")


def fill(path: Path, rows: int) -> str:
    """Store this many small episodes and experiences. Trainers have taken half of each."""
    url = f"sqlite:///{path}"
    tasks = itertools.chain(*([str(count)] * count for count in EXPORTS), itertools.repeat("rest"))
    episode = {
        "outcome": records_pb2.OUTCOME_TERMINATED,
        "steps": [{"action": "go", "observation": {"text": "seen " * 20}}],
    }
    with closing(Database(url)) as database:
        for start in range(0, rows, 10_000):
            names = [name_of(number) for number in range(start, start + 10_000)]
            entries = [
                episodes.Entry.of({**episode, "episode_id": name, "task": task})
                for name, task in zip(names, tasks, strict=False)
            ]
            with database.write() as write:
                episodes.store(write, entries, timeout=1)
            experiences.record(database, (records_pb2.Experience(msg_id=name) for name in names))
            claims.claim(database, recorder_pb2.UpdateRewardRequest(reward=1, msg_ids=names[::2]))
        with database.write() as write:
            wanted = consumers.settled_filter(recorder_pb2.EpisodeFilter())
            trainer = consumers.find_or_make(write, "trainer", wanted)
            trainer.queue_up_to(write, write.last_number // 2)
            done = {"state": schema.State.ACKNOWLEDGED, "attempt": 1}
            write.connection.execute(schema.deliveries.update(), done)
    return url


def name_of(number: int) -> str:
    """Ids in no order, as real ones are, so that their indexes are used all over."""
    return blake2b(str(number).encode(), digest_size=8).hexdigest()


def flatness(addresses: dict[int, str]) -> None:
    for title, calls in {"Lease and acknowledge": leases, "update_reward": updates}.items():
        sides = {rows: calls(address, rows) for rows, address in addresses.items()}
        compare(
            f"{title}, {BATCH} at a time",
            "ms",
            {f"{rows:,} rows": partial(milliseconds, side) for rows, side in sides.items()},
            "a ratio of 1",
            lower=True,
        )
        for side in sides.values():
            side.close()


def leases(address: str, rows: int) -> Generator[int, None, None]:
    with envwire.connect(address) as client:
        while True:
            leased = client.recorder.lease("trainer", BATCH)
            yield len(leased) - len(client.recorder.acknowledge(leased))


def updates(address: str, rows: int) -> Generator[int, None, None]:
    names = map(name_of, random.Random(0).sample(range(1, rows, 2), ROUNDS * CALLS * BATCH))
    with envwire.connect(address) as client:
        while True:
            yield len(client.recorder.update_reward(1, itertools.islice(names, BATCH)).experiences)


def milliseconds(calls: Iterator[int]) -> float:
    started = time.perf_counter()
    if sum(itertools.islice(calls, CALLS)) != CALLS * BATCH:
        raise RuntimeError("a call got less than it asked for")
    return (time.perf_counter() - started) / CALLS * 1000


def export_memory(address: str, folder: Path) -> None:
    print("\nPeak memory of envwire export (target: no growth)")
    for suffix, count in itertools.product(("jsonl", "parquet"), EXPORTS):
        flags = ["--target", address, "--task", str(count), "-o", str(folder / f"out.{suffix}")]
        peak = cost_of("export", *flags, saying=f"Wrote {count:,} episodes").peak_megabytes
        print(f"  {f'{suffix}, {count:,} episodes':<28}{peak:>10,.0f} MB", flush=True)


def start_up(*flags: str) -> float:
    started = time.perf_counter()
    with envwire_server(*flags) as server, envwire.connect(server.address) as client:
        client.reset("triage", record=True)
        return (time.perf_counter() - started) * 1000
