"""`envwire serve`: the server, until it is told to stop."""

import gc
import logging
import signal
import socket
from collections.abc import Callable
from typing import Any

import click

from envwire_service import Server, defaults
from envwire_service.cli.built_in import BuiltIn, built_in_settings
from envwire_service.cli.settings import finite, setting, take
from envwire_service.cli.storage import Storage, storage_settings

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@click.command("serve")
@setting("--host", default=defaults.HOST, help="The address to listen on.")
@setting("--port", default=defaults.PORT, type=click.IntRange(0, 65535), help="0 picks a free one.")
@setting(
    "--max-sessions",
    default=defaults.MAX_SESSIONS,
    type=click.IntRange(1, 100_000_000),
    metavar="N",
    help="Refuse new episodes beyond this many live ones.",
)
@setting(
    "--session-ttl",
    default=defaults.SESSION_TTL,
    type=click.FloatRange(0, min_open=True),
    callback=finite,
    metavar="SECONDS",
    help="End a session that has been idle this long.",
)
@setting(
    "--max-streams",
    default=defaults.MAX_STREAMS,
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Refuse streams beyond this many. A Python client holds one.",
)
@storage_settings
@built_in_settings
def command(**settings: Any) -> None:
    """Serve the environments until Ctrl-C or SIGTERM."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    take(settings, Storage)
    environments, off = take(settings, BuiltIn).set_up()

    wait_for_signal = _catch_stop_signals()
    try:
        server = Server(environments, off=off, **settings)
    except OSError as error:
        for environment in environments.values():
            environment.close()
        raise click.ClickException(f"{error}; choose another --host or --port") from None
    with server:
        # Sessions make no cycles, and collecting at the default pace rescans them all too often.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        click.echo(f"Serving {', '.join(environments)} on {server.address}")
        wait_for_signal()
    click.echo("Stopped.")


def _catch_stop_signals() -> Callable[[], None]:
    """Return a function that waits for a signal to stop. A second signal then kills at once."""
    # Python writes to this socket whichever of gRPC's threads the signal lands on.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)

    def wait() -> None:
        with reader, writer:
            reader.recv(1)
            signal.set_wakeup_fd(-1)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    return wait
