"""What SandboxFusion and ScaleBox answer.

A reply that is malformed, or tells of the server's failure and not the program's, is a ValueError.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import msgspec

from envwire_envs.code.backend import Budget, Run
from envwire_envs.code.verdicts import Verdict

STDOUT_FILE = "stdout.txt"
NOT_FOUND = 127
"""The shell's exit code for a missing command."""

_SMALLEST_CUT = 64 << 10

_ExitCode = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]
_Shape = TypeVar("_Shape")


class _Stage(msgspec.Struct):
    status: str
    execution_time: float | None = None
    return_code: _ExitCode | None = None
    stdout: str | None = None
    stderr: str | None = None

    @property
    def succeeded(self) -> bool:
        return self.status == "Finished" and self.return_code == 0


class _Reply(msgspec.Struct):
    status: str
    message: str | None = None
    compile_result: _Stage | None = None
    run_result: _Stage | None = None
    files: dict[str, bytes] | None = None


class _BatchCase(msgspec.Struct):
    exec_info: _Reply | None = None
    test_info: dict[str, dict[str, Any]] | None = None


class _BatchReply(msgspec.Struct):
    tests: list[_BatchCase]


def read_run(body: bytes, budget: Budget, from_file: bool) -> Run:
    """With `from_file`, the program's stdout is the STDOUT_FILE that was fetched."""
    return _as_run(_decode(body, _Reply), budget, from_file)


def read_batch(body: bytes, budget: Budget) -> dict[int, Run]:
    """Give the runs that can be trusted, by the number that was sent as their expected output."""
    runs = {}
    for case in _decode(body, _BatchReply).tests:
        with suppress(KeyError, TypeError, ValueError):
            index = int((case.test_info or {})["output"]["stdout"])
            run = _as_run(case.exec_info or _Reply("SandboxError"), budget, from_file=False)
            # A crash may be the shared interpreter's doing, and a compiler may be missing.
            if (run.stopped_by or not run.exit_code) and run.exit_code != NOT_FOUND:
                runs[index] = replace(run, may_be_cut=False)
    return runs


def _decode(body: bytes, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _as_run(reply: _Reply, budget: Budget, from_file: bool) -> Run:
    built, ran = reply.compile_result, reply.run_result
    errors = [stage for stage in (built, ran) if stage and stage.status == "Error"]
    # Scala without an object is reported as the server's error, but alone has an exit code.
    is_rejected_code = built is not None and built.status == "Error" and built.return_code
    if (errors or reply.status not in ("Success", "Failed")) and not is_rejected_code:
        raise ValueError(f"{reply.status}: {reply.message!s:.200}")
    compile_seconds = built.execution_time if built else None
    if built and not built.succeeded:
        return Run(
            stopped_by=Verdict.COMPILE_ERROR,
            exit_code=built.return_code or 1,
            stderr=(built.stderr or built.stdout or built.status),
            compile_seconds=compile_seconds,
        )
    if not ran or (ran.status != "TimeLimitExceeded" and ran.return_code is None):
        raise ValueError("the reply does not say how the program ended")

    stdout = ran.stdout or ""
    if from_file:
        stdout = (reply.files or {}).get(STDOUT_FILE, b"").decode(errors="replace")
    stopped_by = Verdict.TIME_LIMIT if ran.status == "TimeLimitExceeded" else None
    return Run(
        stopped_by=Verdict.OUTPUT_LIMIT if len(stdout) > budget.output_bytes else stopped_by,
        exit_code=ran.return_code or 0,
        stdout=stdout,
        stderr=ran.stderr or "",
        seconds=ran.execution_time or 0,
        compile_seconds=compile_seconds,
        may_be_cut=not from_file and len(stdout) >= _SMALLEST_CUT,
    )
