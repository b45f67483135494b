"""Servers under measurement, each in a process of its own on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

START_SECONDS = 60


@dataclass(frozen=True)
class Running:
    address: str
    pid: int


def envwire_server(*flags: str) -> AbstractContextManager[Running]:
    return serve_module("envwire_service", "serve", *flags, "--port")


def openenv_server(setup: str) -> AbstractContextManager[Running]:
    return serve_module("benchmarks.openenv_triage", setup)


def unused_port() -> int:
    """Find a free port with a free one after it, for a second worker."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe, suppress(OSError):
            port: int = probe.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


@contextmanager
def serve_module(module: str, *arguments: str) -> Iterator[Running]:
    """Run a module with a free port as its last argument, and wait until it listens."""
    port = unused_port()
    command = [sys.executable, "-m", module, *arguments, str(port)]
    with (
        tempfile.TemporaryDirectory() as data,
        subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"ENVWIRE_DATA_DIR": data, "ENVWIRE_DRAIN_TIMEOUT": "0"},
        ) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{module} did not start")
                time.sleep(0.005)
            yield Running(f"127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def _is_listening(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
