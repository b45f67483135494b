"""A server for one run, in a process that ends when the run's does, however that ends."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import IO

from envwire_envs import DataError

_STOP_SECONDS = 30
# With the built-in environments' own, these are the settings of `serve` that shape an episode.
_INHERITED = ("max_sessions", "session_ttl", "step_timeout")


@contextmanager
def own_server() -> Iterator[str]:
    """Yield its address. It says for itself, on standard error, why it could not start."""
    process = subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={name: text for name, text in os.environ.items() if name != "OPENAI_API_KEY"},
        text=True,
        errors="replace",
        # Ctrl-C must not reach it, or the episodes in play would count as its failures.
        start_new_session=True,
    )
    assert process.stdin
    assert process.stdout
    try:
        address = _read_address(process.stdout)
        threading.Thread(target=_pass_on, args=(process.stdout,), daemon=True).start()
        yield address
    finally:
        process.stdin.close()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _read_address(output: IO[str]) -> str:
    for line in output:
        if banner := re.search(r"Serving .* on (127\.0\.0\.1:\d+)", line):
            return banner[1]
        sys.stderr.write(line)
    raise DataError("could not start a server; check the ENVWIRE_* variables, or give --target")


def _pass_on(output: IO[str]) -> None:
    """Show what environments print, which would otherwise fill the pipe."""
    with output:
        for line in output:
            if line != "Stopped.\n":
                sys.stderr.write(line)


def _serve_until_input_ends() -> None:
    from envwire_service.cli import main
    from envwire_service.cli.built_in import BuiltIn
    from envwire_service.cli.commands import serve

    inherited = {*_INHERITED, *(field.name for field in fields(BuiltIn))}
    for setting in serve.command.params:
        if setting.name not in inherited:
            os.environ.pop(str(setting.envvar), None)
    os.environ["ENVWIRE_DRAIN_TIMEOUT"] = "0"

    def watch(lifeline: int) -> None:
        os.read(lifeline, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    # Until `serve` sets its own handler, this one unwinds the stack and so removes the folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="envwire-eval-") as folder:
        threading.Thread(target=watch, args=(sys.stdin.fileno(),), daemon=True).start()
        sys.argv[1:] = ["serve", "--host", "127.0.0.1", "--port", "0", "--data-dir", folder]
        main()


if __name__ == "__main__":
    _serve_until_input_ends()
