"""The server's side of the process that stores episodes for it, which is `helper_main`.

A request is a NUMBER of bytes and then a list of episodes in MessagePack. Its answer is a NUMBER:
the size of the database, or DECLINED. The process gives one answer unasked, once it is ready.
"""

import os
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import msgspec

from envwire_service.sessions.recording import Fields

ANSWER_SECONDS = 5
NUMBER = struct.Struct("q")
DECLINED = -1


class Orders(NamedTuple):
    version: int
    max_size: int | None
    group_timeout: float


class Helper:
    """Raises OSError if the process cannot start, has gone or is stuck. It must then be killed."""

    def __init__(self, location: str, orders: Orders) -> None:
        self._is_ready = False
        self._socket, theirs = socket.socketpair()
        # Python's own timeout would poll, and each further call is another wait for the GIL.
        self._socket.setblocking(True)
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", ANSWER_SECONDS, 0))
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-Pm", f"{__name__}_main", msgspec.json.encode(orders)],
                    # Not an argument, as it may hold a password.
                    env=os.environ | {"ENVWIRE_DB": location},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    # Ctrl-C is for the server, which has episodes to store as it stops.
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                raise

    def is_ready(self) -> bool:
        if not self._is_ready:
            with suppress(BlockingIOError):
                self._answer(socket.MSG_DONTWAIT)
                self._is_ready = True
        return self._is_ready

    def store(self, batch: list[Fields]) -> int | None:
        """Return the database's size once all are durable, or None if none was stored."""
        try:
            request = msgspec.msgpack.encode(batch)
        except (TypeError, ValueError):
            # Protobuf takes more than this does, such as a task id that is NumPy's kind of string.
            return None
        try:
            self._socket.sendall(NUMBER.pack(len(request)) + request)
            size = self._answer(socket.MSG_WAITALL)
        except BlockingIOError:
            raise TimeoutError(f"it did not answer in {ANSWER_SECONDS} seconds") from None
        return None if size == DECLINED else size

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _answer(self, flags: int) -> int:
        if len(answer := self._socket.recv(NUMBER.size, flags)) < NUMBER.size:
            raise ConnectionError("it has exited")
        return int(NUMBER.unpack(answer)[0])
