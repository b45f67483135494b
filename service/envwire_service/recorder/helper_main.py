"""The process that stores a busy server's episodes. It exits when the server's socket closes."""

import gc
import logging
import os
import socket
import sys
from contextlib import closing, suppress

import msgspec

from envwire._errors import EnvwireError
from envwire_service.recorder import episodes, schema
from envwire_service.recorder.database import Database
from envwire_service.recorder.helper import DECLINED, NUMBER, Orders
from envwire_service.sessions.recording import Fields


def main() -> None:
    orders = msgspec.json.decode(sys.argv[1], type=Orders)
    # If envwire was upgraded since the server started, this would migrate its database under it.
    if orders.version != schema.VERSION:
        return
    # The server meets the same trouble when it stores what is declined, and logs it then.
    logging.disable()
    with (
        closing(Database(os.environ["ENVWIRE_DB"], orders.max_size)) as database,
        socket.socket(fileno=os.dup(sys.stdin.fileno())) as server,
        suppress(EOFError, ConnectionError),
    ):
        gc.freeze()
        server.setblocking(True)
        server.sendall(NUMBER.pack(0))
        while True:
            (length,) = NUMBER.unpack(_read(NUMBER.size))
            batch = msgspec.msgpack.decode(_read(length))
            server.sendall(NUMBER.pack(_store(database, batch, orders.group_timeout)))


def _store(database: Database, batch: list[Fields], timeout: float) -> int:
    """Store all or none."""
    try:
        entries = list(map(episodes.Entry.of, batch))
        with database.write() as write:
            if error := next(filter(None, episodes.store(write, entries, timeout)), None):
                raise error
    except EnvwireError:
        return DECLINED
    return write.size


def _read(length: int) -> bytes:
    if len(data := sys.stdin.buffer.read(length)) < length:
        raise EOFError
    return data


if __name__ == "__main__":
    main()
