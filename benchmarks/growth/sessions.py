import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import envwire
from benchmarks.growth import Work
from envwire_envs.triage import Triage
from envwire_service import Server


@contextmanager
def open_sessions(count: int, _: Path) -> Iterator[Callable[[], object]]:
    async def play() -> None:
        async with envwire.aio.connect(server.address) as client:
            episodes = await asyncio.gather(*(client.reset("triage") for _ in range(count)))
            await asyncio.gather(*(each.step({"action_type": "read_body"}) for each in episodes))

    with Server({"triage": Triage()}, port=0, max_sessions=count) as server:
        yield lambda: asyncio.run(play())


WORKS = [Work("sessions opened and stepped at once", 2_000, open_sessions)]
