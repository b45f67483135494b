import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.growth import Call, Work
from envwire_envs.code.formats import read_suite
from envwire_envs.code.grader import Grader
from envwire_envs.code.local import LocalBackend
from envwire_envs.code.problems import load_problems

ECHO = "print(open(0).read())"


@contextmanager
def _grading(completion: str, tests: Any) -> Iterator[Call]:
    def grade() -> None:
        if grader.grade(completion, read_suite(tests)).score != 1:
            raise RuntimeError("a right solution was failed")

    with closing(LocalBackend()) as backend:
        grader = Grader(backend)
        grader.grade("pass", read_suite({"inputs": [""] * 8, "outputs": [""] * 8}))
        yield grade


def many_cases(count: int, _: Path) -> AbstractContextManager[Call]:
    lines = [f"{number}\n" for number in range(count)]
    return _grading(ECHO, {"inputs": lines, "outputs": lines})


def long_output(count: int, _: Path) -> AbstractContextManager[Call]:
    printed, expected = ("".join(f"{n}.{end}\n" for n in range(count)) for end in ("5", "50"))
    return _grading(ECHO, {"inputs": [printed], "outputs": [expected]})


def many_calls(count: int, _: Path) -> AbstractContextManager[Call]:
    asserts = "".join(f"assert double({n}) == {2 * n}\n" for n in range(count))
    return _grading("double = lambda n: 2 * n", [asserts])


def long_completion(count: int, _: Path) -> AbstractContextManager[Call]:
    fence = "`" * count
    drafts = "Again:\n```python\nprint(0)\n```\n" * count + fence + "\n" * count + f"{fence}\n"
    return _grading(f"{drafts}```python\n{ECHO}\n```", {"inputs": ["1"], "outputs": ["1"]})


@contextmanager
def many_problems(count: int, folder: Path) -> Iterator[Call]:
    def load() -> None:
        if len(load_problems(folder / "problems").problems) != count:
            raise RuntimeError("problems were skipped")

    problem = {"text": "Double it. " * 50, "test_list": ["assert double(1) == 2"] * 3}
    (folder / "problems").write_text(f"{json.dumps(problem)}\n" * count)
    yield load


WORKS = [
    Work("cases graded", 50, many_cases),
    Work("decimals printed and compared", 50_000, long_output),
    Work("calls made by one test", 1_000, many_calls),
    Work("drafts in a completion", 10_000, long_completion),
    Work("problems loaded", 500, many_problems),
]
