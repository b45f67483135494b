"""How time and memory grow when an input is ten times its usual size.

Each module here lists its `WORKS`. A work is measured in a fresh process, under a memory cap.
"""

import importlib
import multiprocessing
import pkgutil
import re
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

MEMORY_CAP = 4 << 30
ROUNDS = 3

Call = Callable[[], object]


@dataclass(frozen=True)
class Work:
    unit: str
    usual: int
    prepare: Callable[[int, Path], AbstractContextManager[Call]]
    """Given a size and an empty folder, sets up and gives the call to measure.

    It is a module's own function, so that another process can find it. The call raises if the
    work was not done, and a server that it uses runs in the same process.
    """


def main(*areas: str) -> None:
    print("\nAt ten times the usual size (target: ratios of about 10 or less)")
    for area in areas or [module.name for module in pkgutil.iter_modules(__path__)]:
        for work in importlib.import_module(f"{__name__}.{area}").WORKS:
            seconds, megabytes = _least(work, work.usual)
            more_seconds, more_megabytes = _least(work, 10 * work.usual)
            print(
                f"  {f'{work.usual:,} {work.unit}':<58}"
                f"{seconds * 1000:>7,.0f} ms x {more_seconds / seconds:<6.1f}"
                f"{megabytes:>7.1f} MB x {more_megabytes / megabytes:.1f}",
                flush=True,
            )


def _least(work: Work, size: int) -> tuple[float, float]:
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as processes:
        rounds = [processes.submit(_measure, work, size).result() for _ in range(ROUNDS)]
    seconds, megabytes = zip(*rounds, strict=True)
    # Below a megabyte, the allocator's spare pages hide what was used.
    return min(seconds), max(min(megabytes), 1)


def _measure(work: Work, size: int) -> tuple[float, float]:
    """Return the call's seconds, and the megabytes by which it raised this process's peak."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    with tempfile.TemporaryDirectory() as folder, work.prepare(size, Path(folder)) as call:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of the set-up.
        before, started = _peak_megabytes(), time.perf_counter()
        call()
        return time.perf_counter() - started, _peak_megabytes() - before


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000
