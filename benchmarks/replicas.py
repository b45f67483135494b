"""What a second worker gains, and what forwarding and metrics cost."""

import asyncio
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import grpc

import envwire
from benchmarks import workload
from benchmarks.report import compare
from benchmarks.servers import envwire_server
from benchmarks.triage import EPISODES, SECONDS, concurrent_rate
from envwire.v1 import environment_pb2 as pb
from envwire.v1.environment_pb2_grpc import EnvironmentServiceStub
from tests.ports import free_run_of_ports

BUSY = ("--env", "busy=benchmarks.busy:Busy")
# Time for the replicas to find each other, and for a client to find them.
SETTLING_SECONDS = 0.5
WARM_UP_SECONDS = 8


def main() -> None:
    with envwire_server(*BUSY) as one, envwire_server(*BUSY, "--workers", "2") as two:
        time.sleep(5)
        compare(
            f"{EPISODES} episodes of an environment that is bound by the server's CPU",
            "steps/s",
            {
                "two workers": lambda: asyncio.run(busy_rate(two.address)),
                "one worker": lambda: asyncio.run(busy_rate(one.address)),
            },
            "a ratio of 1.6",
        )
        forwarding(two.address)
    metrics()


async def busy_rate(address: str) -> float:
    async def play() -> None:
        for seed in seeds:
            episode = await client.reset("busy", seed=seed)
            while not episode.done:
                result = await episode.step({"action_type": "think"})
                tally.add(result.observation.text, result.reward)

    async with envwire.aio.connect(address) as client:
        await client.environments()
        await asyncio.sleep(SETTLING_SECONDS)
        seeds, tally = workload.seeds_for(SECONDS), workload.Tally()
        await asyncio.gather(*(play() for _ in range(EPISODES)))
        return tally.stop().rate


def forwarding(address: str) -> None:
    with grpc.insecure_channel(address) as here:
        owner = EnvironmentServiceStub(here)
        port = owner.ListReplicas(pb.ListReplicasRequest()).replicas[1].port
        with grpc.insecure_channel(f"127.0.0.1:{port}") as there:
            compare(
                "One unary triage step",
                "µs",
                {
                    "at its owner": partial(step_time, owner, owner),
                    "forwarded": partial(step_time, owner, EnvironmentServiceStub(there)),
                },
                "none",
                lower=True,
            )


def step_time(owner: EnvironmentServiceStub, stub: EnvironmentServiceStub) -> float:
    reset = pb.ResetRequest(environment="triage", task="hard")
    sessions = [owner.Reset(reset, metadata=[("envwire-route", "direct")]) for _ in range(300)]
    started = time.perf_counter()
    for session in sessions:
        stub.Step(pb.StepRequest(session_id=session.session_id, triage={"read_body": {}}))
    return (time.perf_counter() - started) / len(sessions) * 1e6


def metrics() -> None:
    port = free_run_of_ports(2)
    with envwire_server("--metrics-port", str(port)) as on, envwire_server() as off, scraped(port):
        rate = partial(concurrent_rate, workload.envwire_concurrent)
        for server in on, off:
            rate(server.address, WARM_UP_SECONDS)
        compare(
            f"{EPISODES} triage episodes",
            "steps/s",
            {
                "metrics, scraped each second": partial(rate, on.address),
                "no metrics": partial(rate, off.address),
            },
            "a ratio of 0.95",
        )


@contextmanager
def scraped(port: int) -> Iterator[None]:
    def scrape() -> None:
        while not over.wait(1):
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
                reply.read()

    over = threading.Event()
    threading.Thread(target=scrape).start()
    try:
        yield
    finally:
        over.set()
