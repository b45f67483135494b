"""Reads tests in the shapes in which data sets publish them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NoReturn

import msgspec

from envwire_envs.code import exact_json, languages, python_source, records
from envwire_envs.code.frameworks import FRAMEWORKS
from envwire_envs.code.records import Record
from envwire_envs.code.suites import (
    MAX_CASES,
    MAX_MEMORY_MB,
    MAX_SECONDS,
    AssertCase,
    CallCase,
    Case,
    FrameworkCase,
    StdioCase,
    Suite,
)
from envwire_envs.failures import DataError

_WRAPPERS = ("input_output", "test_cases", "tests")
_CONTESTS = ("public_tests", "private_tests", "generated_tests")
_LIVE_CODE_BENCH = ("public_test_cases", "private_test_cases")
_SURELY_WRAPPED_FROM = 3
_MAX_DEPTH = 100


class _Options(msgspec.Struct):
    ignore_case: bool = False
    checker: str = ""
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_SECONDS)] = msgspec.field(
        default=10, name="timeout_seconds"
    )
    memory_mb: Annotated[int, msgspec.Meta(ge=64, le=MAX_MEMORY_MB)] = 1024


def read_suite(tests: Any, language: str | None = None, seconds: float | None = None) -> Suite:
    """Read tests from an object or its JSON text, or raise DataError.

    `language` and `seconds` apply unless the tests name their own.
    """
    record = {"language": language, "timeout_seconds": seconds}
    record = records.present(record) | records.as_record(tests)
    for key in _WRAPPERS:
        if key in record:
            record |= records.as_record(record[key])
    try:
        options = msgspec.convert(record, _Options)
    except msgspec.ValidationError as error:
        raise DataError(str(error).replace("$.", "")) from None
    except UnicodeEncodeError as error:
        raise DataError(f"{error.object!r:.60} holds half of a surrogate pair") from None

    language = _language(record)
    if language and language in FRAMEWORKS:
        suite = _framework(record, language)
    else:
        suite = next((read for key, read in _READERS.items() if key in record), _unknown)(record)
    suite = replace(suite, language=language or suite.language, **msgspec.structs.asdict(options))
    _check(suite)
    return suite


def _check(suite: Suite) -> None:
    if not suite.cases:
        raise DataError("there are no test cases, so any program would pass")
    if len(suite.cases) > MAX_CASES:
        raise DataError(f"there are {len(suite.cases):,} test cases; the most is {MAX_CASES:,}")
    in_python = languages.written_in(suite.language or "") == languages.PYTHON
    if isinstance(suite.cases[0], CallCase | AssertCase) and not in_python:
        raise DataError(
            f"calls and asserts are graded in Python, not {suite.language};"
            f" use standard input, or one of {', '.join(FRAMEWORKS)}"
        )
    asserts = (case for case in suite.cases if isinstance(case, AssertCase))
    sources = {source for case in asserts for source in (case.setup, case.test)}
    if any(map(python_source.has_unittest_class, sources)):
        raise DataError('a unittest runner would swallow failed asserts; set "language": "pytest"')
    if suite.checker and not (
        python_source.defines(suite.checker, "check", "checker")
        and isinstance(suite.cases[0], StdioCase)
    ):
        raise DataError("a checker defines check(stdin, expected, actual), for printed output")


def _unknown(record: Record) -> NoReturn:
    raise DataError(f"there are no test cases; give them under one of {', '.join(_READERS)}")


def _apps(record: Record) -> Suite:
    """APPS, TACO and verl."""
    pairs = records.pairs(record, "inputs", "outputs")
    if function := records.text(record, "fn_name"):
        return _calls(function, pairs, surely_wrapped=False)
    return Suite(cases=_stdio(pairs))


def _scalebox(record: Record) -> Suite:
    kind = record.get("type", "function_call" if record.get("fn_name") else "stdin_stdout")
    if kind == "assert":
        return _asserts(record, "input")
    pairs = records.pairs(record, "input", "output")
    if kind == "stdin_stdout":
        return Suite(cases=_stdio(pairs))
    if kind == "function_call" and (function := records.text(record, "fn_name")):
        return _calls(function, pairs, surely_wrapped=True)
    raise DataError(
        f'type is "{kind!s:.40}"; use stdin_stdout, assert, or function_call with a fn_name'
    )


def _code_contests(record: Record) -> Suite:
    public, private, generated = (_stdio(_paired(records.rows(record, key))) for key in _CONTESTS)
    return Suite(cases=public + private + generated, examples=public)


def _live_code_bench(record: Record) -> Suite:
    public, private = (records.rows(record, key) for key in _LIVE_CODE_BENCH)
    rows = public + private
    metadata = records.as_record(record.get("metadata", {}))
    if function := records.text(metadata, "func_name") or records.text(record, "fn_name"):
        suite = _calls(function, _paired(rows), surely_wrapped=False)
    elif any(row.get("testtype") == "functional" for row in rows):
        raise DataError("functional tests need the function's name in metadata.func_name")
    else:
        suite = Suite(cases=_stdio(_paired(rows)))
    # These keys mark LiveCodeBench's own records, whose judge imports for its programs.
    imports = suite.common_imports or "question_id" in record or "metadata" in record
    return replace(suite, examples=suite.cases[: len(public)], common_imports=imports)


def _paired(rows: Sequence[Record]) -> list[tuple[Any, Any]]:
    return [(row["input"], row["output"]) for row in rows]


def _human_eval(record: Record) -> Suite:
    test, entry_point = records.text(record, "test"), records.text(record, "entry_point")
    if not entry_point:
        return _asserts({**record, "test": [test]}, "test")
    if not python_source.defines(test, "check", "test"):
        raise DataError("with an entry_point, test must define check(candidate)")
    starter = records.text(record, "prompt")
    setup = next(filter(python_source.is_valid, (starter, f"{starter.rstrip()}\n    pass\n")), "")
    if not setup and re.search(rf"\bdef\s+{re.escape(entry_point)}\(", starter):
        raise DataError(f"prompt begins the function {entry_point}, but is not valid Python")
    case = AssertCase(f"{test}\ncheck({entry_point})\n", setup, tuple(entry_point.split("(")[:1]))
    return Suite(cases=(case,), language=languages.PYTHON, starter=setup and starter)


def _mbpp(record: Record) -> Suite:
    """The first assert is public, since nothing else gives the function's name."""
    suite = _asserts(record, "test_list")
    return replace(suite, examples=suite.cases[:1])


def _asserts(record: Record, key: str) -> Suite:
    tests = records.sources(record, key)
    setup = "\n".join(
        [*records.sources(record, "test_imports"), records.text(record, "test_setup_code")]
    )
    provided = python_source.bound_names(setup, "the setup code")
    cases = tuple(
        AssertCase(test, setup, python_source.tested_names(test, provided, f"{key} item {number}"))
        for number, test in enumerate(tests, start=1)
    )
    return Suite(cases=cases, language=languages.PYTHON)


def _framework(record: Record, language: str) -> Suite:
    tests = records.sources(
        record, next((k for k in ("test_list", "input") if k in record), "test")
    )
    if not all(FRAMEWORKS[language].declared.search(test) for test in tests):
        raise DataError(f"a test file declares no {language} test, so any program would pass")
    return Suite(cases=tuple(map(FrameworkCase, tests)))


# The first key that a record has decides its format.
_READERS: Mapping[str, Callable[[Record], Suite]] = {
    **dict.fromkeys(_CONTESTS, _code_contests),
    **dict.fromkeys(_LIVE_CODE_BENCH, _live_code_bench),
    "test_list": _mbpp,
    "assert_case": lambda record: _asserts(record, "assert_case"),
    "test": _human_eval,
    "inputs": _apps,
    "input": _scalebox,
}


def _stdio(pairs: Sequence[tuple[Any, Any]]) -> tuple[Case, ...]:
    return tuple(StdioCase(_lines(stdin), _lines(expected)) for stdin, expected in pairs)


def _lines(value: Any) -> str:
    if isinstance(value, list) and not any(isinstance(line, list) for line in value):
        return "".join(_lines(line).removesuffix("\n") + "\n" for line in value)
    if value is None or isinstance(value, list | dict):
        raise DataError(f"input and output must be text or lines of text, not {value!r:.60}")
    return value if isinstance(value, str) else exact_json.dumps(value)


def _calls(function: str, pairs: Sequence[tuple[Any, Any]], *, surely_wrapped: bool) -> Suite:
    """Some problems wrap each result in a list. With few cases that cannot be told for sure."""
    wrapped = all(isinstance(result, list) and len(result) == 1 for _, result in pairs)
    surely_wrapped = surely_wrapped or len(pairs) >= _SURELY_WRAPPED_FROM
    cases = []
    for given, result in pairs:
        if isinstance(given, str):
            arguments = [
                records.loads(line, "an argument") for line in given.split("\n") if line.strip()
            ]
            result = records.loads(result, "a result") if isinstance(result, str) else result
        elif isinstance(given, list):
            arguments = given
        else:
            raise DataError(f"a call's input must be a list of arguments, not {given!r:.60}")
        accepted = [result[0]] if wrapped else []
        accepted += [] if wrapped and surely_wrapped else [result]
        if not _is_shallow([arguments, accepted], _MAX_DEPTH + 2):
            raise DataError(f"a value is nested more than {_MAX_DEPTH} deep")
        cases.append(CallCase(function, arguments, tuple(accepted), isinstance(given, list)))
    return Suite(cases=tuple(cases), language=languages.PYTHON, common_imports=True)


def _is_shallow(value: Any, depth: int) -> bool:
    if not isinstance(value, list | dict):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_shallow(item, depth - 1) for item in items)


def _language(record: Record) -> str | None:
    spelling = records.text(record, "language")
    if spelling and not languages.find(spelling):
        raise DataError(f'unknown language "{spelling:.40}"; choose {", ".join(languages.NAMES)}')
    return languages.find(spelling)
