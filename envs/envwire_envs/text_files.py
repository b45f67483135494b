"""The one way in which users' files are opened and written."""

import codecs
import gzip
import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import TextIO

from envwire_envs.failures import DataError

_GZIP_MAGIC = b"\x1f\x8b"
_OFFICE_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Four accented letters in a row are a word in another script.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[\x81\x8d\x8f\x90\x9d]")

_log = logging.getLogger(__name__)


class WrongEncoding(DataError):
    """Lets a caller that has a flag for the encoding name it."""


@contextmanager
def open_text(path: Path, secret: bool = False, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a UTF-8, UTF-16 or Windows-1252 file, gzipped or not, with any line ends.

    A failure to read it is a DataError, which quotes none of a `secret` file.
    """
    try:
        with ExitStack() as stack:
            raw: BufferedReader | gzip.GzipFile = stack.enter_context(path.open("rb"))
            if raw.peek(2).startswith(_GZIP_MAGIC):
                raw = stack.enter_context(gzip.GzipFile(fileobj=raw))
            start = raw.peek(4)[:4]
            if start in _OFFICE_MAGIC:
                raise DataError(f"{path}: a workbook or zip archive; save it as CSV, or unpack it")
            # A byte-order mark outranks the user's word.
            found = json.detect_encoding(start)
            if found == "utf-8" and encoding:
                yield TextIOWrapper(raw, encoding)
            elif found.startswith("utf-8"):
                yield TextIOWrapper(raw, found, _or_windows_1252(path, secret))
            else:
                yield TextIOWrapper(raw, found)
    except UnicodeDecodeError as error:
        where = "" if secret else f" near {_surroundings(error)!r}"
        raise WrongEncoding(f"{path}: not valid text{where}; save it as UTF-8") from None
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def replace_file(path: Path) -> Iterator[TextIO]:
    """Write a file that takes the place of `path` only if nothing goes wrong."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name}.{os.getpid()}.draft"
    try:
        if path.exists() and not path.is_file():
            with path.open("w", encoding="utf-8") as pipe:
                yield pipe
            return
        with draft.open("w", encoding="utf-8") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _or_windows_1252(path: Path, secret: bool) -> str:
    """Name a codec error handler that reads this file's other bytes as Windows-1252, aloud."""
    has_warned = False

    def decode(error: UnicodeError) -> tuple[str, int]:
        nonlocal has_warned
        assert isinstance(error, UnicodeDecodeError)
        if _NOT_WESTERN.match(error.object, error.start):
            raise error
        if not has_warned:
            has_warned = True
            sample = (
                "" if secret else f", as in {_surroundings(error).decode('cp1252', 'ignore')!r}"
            )
            _log.warning("%s: not UTF-8, so read as Windows-1252%s", path, sample)
        return error.object[error.start : error.start + 1].decode("cp1252"), error.start + 1

    name = f"envwire {path!a}"
    codecs.register_error(name, decode)
    return name


def _surroundings(error: UnicodeDecodeError) -> bytes:
    return error.object[max(error.start - 30, 0) : error.end + 10]
