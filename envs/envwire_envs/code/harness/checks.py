"""Runs assert-style tests in one process and the solution in another.

The solution is forked before the tests are read, so they are never in its memory, and it keeps
neither the input that holds them nor the output that takes the verdict.
"""

import builtins
import collections
import ctypes
import decimal
import fractions
import importlib
import json
import os
import signal
import sys
import typing
from types import CodeType, ModuleType
from typing import Any, NoReturn

from . import bridge, interpreter, solution
from .protocol import CHECK_FAILED_EXIT, NOT_STARTED, PASSED, UNTESTED

_PR_SET_DUMPABLE = 4
_prctl = ctypes.CDLL(None).prctl


class _Names(dict[str, Any]):
    """The tests' built-in names. The solution supplies only those that nothing else does."""

    def __init__(self) -> None:
        # Tests build expected values with these, often without importing them.
        for module in (typing, collections):
            self.update((name, getattr(module, name)) for name in vars(module)["__all__"])
        self.update(vars(builtins), Decimal=decimal.Decimal, Fraction=fractions.Fraction)

    def connect(self, link: bridge.Bridge, tested: list[str]) -> None:
        for name in tested:
            self.pop(name, None)
        self._link = link
        self._tested = tested

    def __missing__(self, name: str) -> Any:
        if name in sys.stdlib_module_names and name not in self._tested:
            return importlib.import_module(name)
        return self.setdefault(name, self._link.ask("get", self._link.module, name))


# Made before the fork, after which counting a reference to each value would copy its page.
_NAMES = _Names()


def run(code: CodeType) -> NoReturn:
    # This closes /proc/PID/fd and /proc/PID/mem to the solution, which is the same user.
    _prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        requests, replies = os.pipe(), os.pipe()
        child = os.fork()
    except OSError:
        print(NOT_STARTED, end="")
        raise SystemExit from None
    if not child:
        interpreter.run_and_exit(lambda: _host(code, requests, replies))
    os.close(requests[0])
    os.close(replies[1])
    verdicts = interpreter.take_stdout()

    def finish(status: int, verdict: str = "") -> NoReturn:
        os.kill(child, signal.SIGKILL)
        verdicts.write(verdict)
        verdicts.flush()
        sys.stdout.flush()
        os._exit(status)

    setup, tested, test = json.load(sys.stdin)
    link = bridge.Bridge(os.fdopen(requests[1], "w"), os.fdopen(replies[0]), lambda: finish(1))
    _NAMES.connect(link, tested)
    names = {"__name__": "__main__", "__builtins__": _NAMES}
    try:
        exec(compile(setup, "setup", "exec"), names)
        for name in tested:
            names.pop(name, None)
        exec(compile(test, "test", "exec"), names)
    except BaseException as error:
        if error is link.last_error:
            finish(1)
        interpreter.show(error)
        if link.was_used:
            finish(CHECK_FAILED_EXIT)
    finish(0, PASSED if link.was_used else UNTESTED)


def _host(code: CodeType, requests: tuple[int, int], replies: tuple[int, int]) -> None:
    os.close(requests[1])
    os.close(replies[0])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    module = ModuleType("solution")
    solution.execute(code, module)
    bridge.serve(module, os.fdopen(requests[0]), os.fdopen(replies[1], "w", closefd=False))
