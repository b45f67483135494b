"""The signals that stop a server."""

import select
import signal
import socket
from typing import IO, Any

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopSignals:
    """Catches one signal, from construction on. Once that has been seen, a second kills at once."""

    def __init__(self) -> None:
        # Python writes to this socket whichever of gRPC's threads the signal lands on.
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno())
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)

    def wait(self, seconds: float | None = None, lifeline: IO[str] | None = None) -> int | None:
        """Return the signal, or None if the time passes. The lifeline's end counts as SIGINT."""
        watched: list[Any] = [self._reader, lifeline] if lifeline else [self._reader]
        readable, _, _ = select.select(watched, [], [], seconds)
        if not readable:
            return None
        number = self._reader.recv(1)[0] if self._reader in readable else signal.SIGINT
        if number not in _STOP_SIGNALS:
            return self.wait(seconds, lifeline)
        signal.set_wakeup_fd(-1)
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        return number
