"""Evens out the ways in which the same text is typed and saved."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_WORD = re.compile(r"[^\W_]+")
_PIECE = re.compile(r".{1,500}\S{0,100}", re.DOTALL)
_ONLY_WORDS = str.maketrans({chr(c): chr(c) if chr(c).isalnum() else " " for c in range(128)})
_CODE_BLOCK = re.compile(
    r"(```.*?```|\{(?:code|noformat)[^}\n]{0,80}\}.*?\{(?:code|noformat)[^}\n]{0,80}\})", re.DOTALL
)


def tidy(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
        text = _normalize("NFC", text).replace("\xa0", " ")
    if not text.replace("\n", "").isprintable():
        text = _INVISIBLE.sub("", text)
    return text.strip()


def one_line(text: str) -> str:
    is_tidy = text.isascii() and text.isprintable()
    return " ".join((text if is_tidy else tidy(text)).split())


def words(text: str) -> list[str]:
    """Split into lower-case words. This is far quicker than the patterns that it stands before."""
    if text.isascii():
        return text.lower().translate(_ONLY_WORDS).split()
    return _WORD.findall(_normalize("NFKC", text).lower())


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def outside_code(text: str, change: Callable[[str], str]) -> str:
    """Change what is not in a Markdown or Jira code block."""
    parts = _CODE_BLOCK.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)


def _normalize(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Work in pieces, as Python sorts a run of accents in quadratic time."""
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECE.findall(text))
