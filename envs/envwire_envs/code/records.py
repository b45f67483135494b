"""The fields of a published record. Each function gives what was asked, or raises DataError."""

from collections.abc import Mapping
from typing import Any

from envwire_envs.code import exact_json
from envwire_envs.code.packed_tests import is_packed, unpack
from envwire_envs.failures import DataError

Record = Mapping[str, Any]


def as_record(value: Any) -> dict[str, Any]:
    """A bare list is of asserts, or of inputs with their outputs."""
    value = _decoded(value, "the tests")
    if isinstance(value, list):
        are_asserts = all(isinstance(item, str) for item in value)
        value = {"assert_case" if are_asserts else "private_test_cases": value}
    if not isinstance(value, dict):
        raise DataError(f"tests must be a JSON object or list, not {value!r:.60}")
    return present(value)


def present(record: Record) -> dict[str, Any]:
    """Tables give every row every column, with null for those that it lacks."""
    return {key: value for key, value in record.items() if value is not None}


def text(record: Record, key: str) -> str:
    value = record.get(key, "")
    if not isinstance(value, str):
        raise DataError(f"{key} must be text, not {value!r:.60}")
    return value


def sources(record: Record, key: str) -> list[str]:
    value = record.get(key, [])
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and all(isinstance(source, str) for source in texts)):
        raise DataError(f"{key} must be a list of source texts, not {value!r:.60}")
    return [source for source in texts if source.strip()]


def pairs(record: Record, inputs_key: str, outputs_key: str) -> list[tuple[Any, Any]]:
    inputs, outputs = record.get(inputs_key, []), record.get(outputs_key, [])
    if not (isinstance(inputs, list) and isinstance(outputs, list)):
        raise DataError(f"{inputs_key} and {outputs_key} must be lists, with an item for each case")
    if len(inputs) != len(outputs):
        raise DataError(f"{inputs_key} has {len(inputs)} items and {outputs_key} {len(outputs)}")
    return list(zip(inputs, outputs, strict=True))


def rows(record: Record, key: str) -> list[Record]:
    """Give a group of tests, each with an input and an output, whether held as rows or columns."""
    tests = _decoded(record.get(key, []), key)
    if isinstance(tests, dict):
        columns = present(tests)
        names = ("inputs", "outputs") if "inputs" in columns else ("input", "output")
        if not columns or names[0] in columns:
            return [{"input": given, "output": wanted} for given, wanted in pairs(columns, *names)]
    if not isinstance(tests, list):
        raise DataError(
            f"{key} must be a list of tests, or lists under input and output, not {tests!r:.60}"
        )
    if not all(isinstance(test, dict) and {"input", "output"} <= test.keys() for test in tests):
        raise DataError(f"each of {key} must be an object with an input and an output")
    return tests


def loads(source: str, what: str) -> Any:
    try:
        return exact_json.loads(source)
    except ValueError as error:
        raise DataError(f"{what} must be JSON ({error}): {source!r:.60}") from None


def _decoded(value: Any, what: str) -> Any:
    """Tests come as they are, as JSON text, or packed."""
    if isinstance(value, str) and is_packed(value):
        value = unpack(value, what)
    if isinstance(value, str):
        value = loads(value, what) if value.strip() else {}
    return value
