"""Where tickets wait between an import's two passes."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from envwire_envs.failures import DataError
from envwire_envs.triage.bugs import Bug
from envwire_envs.triage.trackers.tickets import Ticket

_BYTES_IN_MEMORY = 16 << 20


class Waiting(msgspec.Struct, array_like=True, gc=False):
    """A ticket, or a bug from a bug file, after its file's number and its place there."""

    source: int
    place: str
    ticket: Ticket | None = None
    bug: Bug | None = None


class Spool:
    """Needs a temporary folder only when it grows large."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115

    def add(self, waiting: Waiting) -> None:
        # A file's name need not be Unicode.
        waiting.place = waiting.place.encode(errors="replace").decode()
        try:
            self._file.write(msgspec.json.encode(waiting) + b"\n")
        except OSError as error:
            raise _no_room(error) from None

    def __iter__(self) -> Iterator[Waiting]:
        try:
            self._file.seek(0)
            yield from map(msgspec.json.Decoder(Waiting).decode, self._file)
        except OSError as error:
            raise _no_room(error) from None

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _no_room(error: OSError) -> DataError:
    return DataError(
        f"cannot keep a temporary file ({error.strerror}); set TMPDIR to a folder with room"
    )
