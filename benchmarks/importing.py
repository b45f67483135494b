"""Importing a large export: time against size, peak memory, and Reset's speed when serving it."""

import csv
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import envwire
from benchmarks.commands import cost_of
from benchmarks.report import compare
from benchmarks.servers import envwire_server
from envwire_envs.triage.generator import GeneratedBugs

LARGE, SMALL = 200_000, 20_000
RESETS = 2000

PRIORITIES = {"P0": "Blocker", "P1": "Critical", "P2": "Major", "P3": "Minor"}
TRACE = "java.io.IOException: closed\n" + "\tat org.app.Store.write(Store.java:42)\n" * 8


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        # One import of each: nine rounds of the large one would take too long.
        print("\nImporting (target: the same time a bug at each size, and under 500 MB)")
        with ThreadPoolExecutor() as pool:
            for lines in pool.map(partial(measure_import, folder), FORMS):
                print(*lines, sep="\n", flush=True)
        served = folder / "Jira CSV.jsonl"
        few = folder / "few.jsonl"
        with served.open("rb") as file:
            few.write_bytes(b"".join(next(file) for _ in range(200)))
        with (
            envwire_server("--triage-bugs", str(served)) as large,
            envwire_server("--triage-bugs", str(few)) as small,
            envwire_server() as generated,
        ):
            servers = {f"{LARGE:,} bugs": large, "200 bugs": small, "generated bugs": generated}
            compare(
                "Reset",
                "episodes/s",
                {name: partial(reset_rate, server.address) for name, server in servers.items()},
                "a ratio of 1",
            )


def measure_import(folder: Path, form: str) -> list[str]:
    lines = []
    for count in (SMALL, LARGE):
        export = folder / form
        FORMS[form](export, issues(count))
        cost = cost_of(
            "bugs", "import", export, "-o", folder / f"{form}.jsonl", saying=f"{count:,}"
        )
        lines.append(
            f"  {form:<16}{count:>8,} bugs{export.stat().st_size / 1e6:>5.0f} MB"
            f"{cost.cpu_seconds:>7.1f} s of CPU{cost.cpu_seconds / count * 1e6:>5.0f} µs a bug"
            f"{cost.peak_megabytes:>5.0f} MB at peak"
        )
    return lines


def issues(count: int) -> Iterator[dict[str, Any]]:
    """Dress generated bugs as Jira issues, with people, links, triage notes and some traces."""
    source = GeneratedBugs()
    bugs = [source.draw(seed, even=True) for seed in range(1000)]
    for number in range(count):
        bug = bugs[number % len(bugs)]
        priority = PRIORITIES[bug.answer.priority]
        yield {
            "key": f"APP-{number}",
            "summary": f"{bug.title} ({number})",
            "priority": priority,
            "reporter": f"person{number % 20_000}",
            "components": bug.answer.assigned_team,
            "fixVersions": f"3.{number % 40}",
            "labels": ", ".join(bug.answer.labels),
            "description": f"{bug.body}\n{TRACE if number % 10 == 0 else ''}",
            "related": f"APP-{number * 7 % count}",
            "comments": [
                " ".join(bug.comments),
                f"Raising to {priority}. Over to you, [~person{number % 500}].",
            ],
        }


def write_csv(path: Path, rows: Iterator[dict[str, Any]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        file.write(
            "Issue key,Summary,Priority,Reporter,Component/s,Fix Version/s,Labels,Description,"
            "Outward issue link (Reference),Comment,Comment\n"
        )
        for *cells, comments in map(dict.values, rows):
            writer.writerow([*cells, *(f"04/Nov/25 13:11;person1;{text}" for text in comments)])


def write_json_lines(path: Path, rows: Iterator[dict[str, Any]]) -> None:
    with path.open("w") as file:
        for fields in rows:
            for name in ("priority", "reporter", "components", "fixVersions"):
                fields[name] = {"name": fields[name]}
            fields["comments"] = [
                {"author": {"name": "person1"}, "body": text} for text in fields["comments"]
            ]
            print(json.dumps({"key": fields.pop("key"), "fields": fields}), file=file)


FORMS = {"Jira CSV": write_csv, "Jira JSON Lines": write_json_lines}


def reset_rate(address: str) -> float:
    with envwire.connect(address) as client:
        started = time.perf_counter()
        episodes = client.reset_many("triage", task="hard", seeds=range(RESETS))
        rate = RESETS / (time.perf_counter() - started)
        client.step_many(episodes, [{"priority": "P1"}] * RESETS)
    return rate
