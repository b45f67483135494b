"""What can be told about Python tests and solutions without running them."""

import ast
import builtins
import re

from envwire_envs.failures import DataError

_FUTURE_IMPORT = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)
_STARTS_INDENTED = re.compile(r"(?>(?:[ \t]*+(?:#.*)?\n)*)[ \t]")
# The harness supplies these, since tests build expected values with them.
_CONSTRUCTORS = {"Counter", "Decimal", "Fraction", "OrderedDict", "defaultdict", "deque"}


def is_valid(source: str) -> bool:
    try:
        _parse(source, "")
    except DataError:
        return False
    return True


def defines(source: str, function: str, what: str) -> bool:
    body = _parse(source, what).body
    return any(isinstance(node, ast.FunctionDef) and node.name == function for node in body)


def bound_names(source: str, what: str) -> set[str]:
    """The names that the source defines, assigns or imports."""
    return _bound_in(_parse(source, what))


def tested_names(test: str, provided: set[str], what: str) -> tuple[str, ...]:
    """The functions that a test calls and leaves to the solution.

    A built-in name is among them only where nothing else could be: `assert sum(10, 15) == 6`.
    """
    tree = _parse(test, what)
    known = provided | _bound_in(tree) | _CONSTRUCTORS
    nodes = list(ast.walk(tree))
    called = [
        node.func.id
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id not in known
    ]
    free = {node.id for node in nodes if isinstance(node, ast.Name)} - known - vars(builtins).keys()
    if free or provided:
        return tuple(sorted(free.intersection(called)))
    return tuple(called[:1])


def join(starter: str, code: str) -> str:
    """Continue the starter's last function with an indented body, or put whole code after it."""
    if not starter:
        return code
    if _STARTS_INDENTED.match(code):
        return starter.rstrip() + "\n" + code
    if not is_valid(starter):
        starter = starter.rstrip() + "\n    pass"
    futures = _FUTURE_IMPORT.findall(code)
    return "\n".join([*futures, starter, _FUTURE_IMPORT.sub("", code)])


def _parse(source: str, what: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise DataError(f"{what} is not valid Python: {error}") from None


def _bound_in(tree: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                names.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias(name=name, asname=alias):
                names.add(alias or name.partition(".")[0])
    return names
