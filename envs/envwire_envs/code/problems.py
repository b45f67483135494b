"""Reads a file of problems, as HumanEval, MBPP, APPS and the others publish them."""

import hashlib
import logging
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envwire_envs.code import exact_json
from envwire_envs.code.backend import to_bytes
from envwire_envs.code.formats import read_suite
from envwire_envs.code.suites import CallCase, StdioCase, Suite
from envwire_envs.failures import DataError
from envwire_envs.json_files import read_json_records

_BUILT_IN = Path(__file__).with_name("problems.toml")

MAX_PROBLEMS = 200_000
MAX_RECORD_CHARACTERS = 1 << 30
MAX_FILE_CHARACTERS = 8 << 30
MAX_STATEMENT_CHARACTERS = 100_000
MAX_ID_CHARACTERS = 200

MAX_SKIPPED_SHARE = 0.2
"""Published sets hold problems without usable tests. More than this is a wrong file."""

_ID_KEYS = ("task_id", "problem_id", "question_id", "id", "name")
_STATEMENT_KEYS = ("statement", "question", "question_content", "description", "text", "prompt")

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    id: str
    title: str
    difficulty: str
    statement: str
    suite: Suite


@dataclass(frozen=True, slots=True)
class ProblemSet:
    problems: Mapping[str, Problem]
    digest: str
    skipped: int


def load_problems(path: Path | None) -> ProblemSet:
    """Read a JSON or JSON Lines file, or the built-in problems for None, or raise DataError."""
    problems: dict[str, Problem] = {}
    faults: list[str] = []
    digest, size = hashlib.sha256(), 0
    for position, (place, record) in enumerate(_records(path)):
        try:
            text = exact_json.dumps(record)
        except RecursionError:
            raise DataError(f"{place}: nested too deeply") from None
        digest.update(text.encode())
        size += len(text)
        if position == MAX_PROBLEMS or size > MAX_FILE_CHARACTERS:
            raise DataError(
                f"{place}: a file holds at most {MAX_PROBLEMS:,} problems"
                f" and {MAX_FILE_CHARACTERS >> 30} GiB; split it"
            )
        try:
            problem = _read_problem(record, position)
            if problem.id in problems:
                raise DataError(f'the id "{problem.id}" is used twice; give each problem its own')
            problems[problem.id] = problem
            size += max(_unpacked_size(problem.suite) - len(text), 0)
        except DataError as error:
            faults.append(f"{place}: {error}")

    if len(faults) > MAX_SKIPPED_SHARE * (len(faults) + len(problems)):
        raise DataError(faults[0] + (f" (and {len(faults) - 1:,} more)" if faults[1:] else ""))
    if not problems:
        raise DataError(f"{path}: holds no problems")
    for fault in faults:
        _log.warning("skipped %s", fault)
    return ProblemSet(problems, digest.hexdigest()[:12], len(faults))


def _unpacked_size(suite: Suite) -> int:
    size = 0
    for case in suite.cases:
        if isinstance(case, StdioCase):
            size += len(case.stdin) + len(case.expected)
        elif isinstance(case, CallCase):
            size += len(exact_json.dumps([case.arguments, case.accepted]))
        else:
            size += len(case.test)
    return size


def _records(path: Path | None) -> Iterator[tuple[str, Any]]:
    if path:
        return read_json_records(path, MAX_RECORD_CHARACTERS, parse_int=exact_json.loads)
    built_in = tomllib.loads(_BUILT_IN.read_text(encoding="utf-8"))["problem"]
    return ((record["id"], record) for record in built_in)


def _read_problem(record: Any, position: int) -> Problem:
    if not isinstance(record, dict):
        raise DataError(f"a problem must be a JSON object, not {record!r:.60}")
    statement = _first(record, *_STATEMENT_KEYS)
    if not statement:
        raise DataError(f"there is no statement; give one under {', '.join(_STATEMENT_KEYS)}")
    suite = read_suite(record)
    if statement == suite.starter:
        statement = f"Complete this function.\n\n```python\n{statement.strip()}\n```"
    if starter := _first(record, "starter_code"):
        statement += f"\n\nStart from this code.\n\n```\n{starter.strip()}\n```"
    problem_id = _first(record, *_ID_KEYS).strip() or str(position)
    if len(statement) > MAX_STATEMENT_CHARACTERS or len(problem_id) > MAX_ID_CHARACTERS:
        raise DataError(
            f"a statement has at most {MAX_STATEMENT_CHARACTERS:,} characters,"
            f" and an id {MAX_ID_CHARACTERS}"
        )
    return Problem(
        id=problem_id,
        title=_first(record, "title", "question_title", "name")[:MAX_ID_CHARACTERS],
        difficulty=_first(record, "difficulty")[:MAX_ID_CHARACTERS],
        statement=statement.strip(),
        suite=suite,
    )


def _first(record: Mapping[str, Any], *keys: str) -> str:
    for key in keys:
        match record.get(key):
            case str(text) if text.strip():
                return to_bytes(text).decode()
            # A table that has been through pandas may hold its ids as floats.
            case int(number) | float(number):
                return str(number).removesuffix(".0")
    return ""
