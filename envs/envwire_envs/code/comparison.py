"""Whether an answer is the expected one."""

import math
import re
from decimal import Decimal
from typing import Any

TOLERANCE = 1e-6

_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*+|\.\d+|\d+(?=[eE][-+]))(?:[eE][-+]?\d+)?", re.ASCII)
_INTEGER = re.compile(r"-?(?:0|[1-9]\d*)", re.ASCII)
_MAX_NUMBER_LENGTH = 400


def has_decimals(text: str) -> bool:
    return "." in text and any(_is_decimal(token) for token in text.split())


def same_output(actual: str, expected: str, *, ignore_case: bool, real_valued: bool) -> bool:
    """Compare token by token.

    Only in a `real_valued` problem may a decimal stand for an expected integer.
    """
    if ignore_case:
        actual, expected = actual.casefold(), expected.casefold()
    theirs = expected.split()
    mine = actual.split(maxsplit=len(theirs))
    return mine == theirs or (
        len(mine) == len(theirs)
        and all(_same_token(a, b, real_valued) for a, b in zip(mine, theirs, strict=True))
    )


def same_value(actual: Any, expected: Any) -> bool:
    """Compare JSON values as Python would, but allow for rounding where a float is expected."""
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(expected)
            and all(map(same_value, actual, expected))
        )
    if isinstance(expected, dict):
        return (
            isinstance(actual, dict)
            and actual.keys() == expected.keys()
            and all(same_value(actual[key], expected[key]) for key in expected)
        )
    if isinstance(expected, float) and isinstance(actual, int | float):
        if not math.isfinite(expected):
            return repr(actual) == repr(expected)
        # By way of Decimal, an integer too large for a float becomes infinity and not an error.
        return _is_close(float(Decimal(actual)), expected)
    return bool(actual == expected)


def _same_token(actual: str, expected: str, real_valued: bool) -> bool:
    if actual == expected:
        return True
    if _is_decimal(expected) and (_is_decimal(actual) or _INTEGER.fullmatch(actual)):
        return math.isfinite(float(expected)) and _is_close(float(actual), float(expected))
    if real_valued and _INTEGER.fullmatch(expected) and _is_decimal(actual):
        return len(expected) < 16 and abs(float(actual) - int(expected)) <= TOLERANCE
    return False


def _is_decimal(token: str) -> bool:
    return len(token) <= _MAX_NUMBER_LENGTH and _DECIMAL.fullmatch(token) is not None


def _is_close(actual: float, expected: float) -> bool:
    return math.isclose(actual, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
