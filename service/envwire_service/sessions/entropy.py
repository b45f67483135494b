"""Unguessable values, fetched in bulk: each system call would give up the GIL."""

import secrets
import time

TOKEN_LENGTH = 32
_tokens: list[str] = []


def token() -> str:
    """Return 128 random bits as hexadecimal digits. Thread-safe."""
    while True:
        try:
            return _tokens.pop()
        except IndexError:
            _tokens.extend(secrets.token_bytes(4096).hex(" ", TOKEN_LENGTH // 2).split())


def new_episode_id() -> str:
    """Begin with the millisecond, so that a commit changes few pages of the index of ids."""
    return f"{time.time_ns() // 1_000_000:012x}{token()[12:]}"
