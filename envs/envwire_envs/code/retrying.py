"""POST requests over pooled connections, retried while the failure may pass."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import requests
from requests.adapters import HTTPAdapter

from envwire_envs.failures import Unavailable

_Reply = TypeVar("_Reply")
_PASSING_STATUSES = {429, 500, 502, 503, 504}
_CONNECT_SECONDS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Retries:
    attempts: int = 4
    first_pause: float = 0.5
    slack_seconds: float = 30
    """How much longer than its work an attempt may take. All attempts share twice that total."""


class TooLarge(Exception):
    """The reply is longer than the caller would read."""


class _PassingFailure(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Poster:
    """Sends at most `connections` requests at a time. Waiting for a turn is not timed."""

    def __init__(self, connections: int, retries: Retries) -> None:
        self._retries = retries
        self._turns = threading.BoundedSemaphore(connections)
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=connections))

    def post(
        self, url: str, request: Any, read: Callable[[bytes], _Reply], seconds: float, cap: int
    ) -> _Reply:
        """Send work that takes up to `seconds`. A ValueError from `read` is retried too."""
        patience = seconds + self._retries.slack_seconds
        with self._turns:
            deadline = time.monotonic() + 2 * patience
            for attempt in range(1, self._retries.attempts + 1):
                try:
                    until = min(time.monotonic() + patience, deadline)
                    return read(self._attempt(url, request, until, cap))
                except _PassingFailure as error:
                    failure = error
                except requests.RequestException as error:
                    # Its text holds the URL, which may hold a secret.
                    failure = _PassingFailure(type(error).__name__)
                except ValueError as error:
                    failure = _PassingFailure(str(error))
                pause = self._retries.first_pause * 2 ** (attempt - 1) * random.uniform(0.5, 1.5)
                pause = max(pause, failure.retry_after)
                if attempt == self._retries.attempts or time.monotonic() + pause >= deadline:
                    break
                time.sleep(pause)
        raise Unavailable(f"the remote sandbox failed at attempt {attempt}: {failure}")

    def close(self) -> None:
        self._session.close()

    def _attempt(self, url: str, request: Any, until: float, cap: int) -> bytes:
        remaining = max(until - time.monotonic(), 0.001)
        timeout = (min(remaining, _CONNECT_SECONDS), remaining)
        with self._session.post(url, json=request, timeout=timeout, stream=True) as response:
            status = f"HTTP {response.status_code}"
            if response.status_code in _PASSING_STATUSES:
                pause = seconds_to_wait(response.headers.get("Retry-After", ""))
                raise _PassingFailure(status, pause)
            if response.status_code != 200:
                said = next(response.iter_content(200), b"").decode(errors="replace")
                raise Unavailable(f"the remote sandbox refused the request: {status} {said}")
            body = bytearray()
            for chunk in response.iter_content(1 << 16):
                body += chunk
                if len(body) > cap:
                    raise TooLarge
                if time.monotonic() > until:
                    raise _PassingFailure("the reply came too slowly")
            return bytes(body)


def seconds_to_wait(retry_after: str) -> float:
    """Read a Retry-After header, which is a number of seconds or a date. Anything else is 0."""
    with suppress(ValueError, OverflowError, IndexError):
        if date := parsedate_tz(retry_after):
            return max(mktime_tz(date) - time.time(), 0)
    return float(retry_after) if retry_after.isdecimal() else 0
